cmake_minimum_required(VERSION 4.4)
project(tiny C)
find_package(tensoryard 0.1 REQUIRED)
tensoryard_add_plugin(tiny tiny.c)
