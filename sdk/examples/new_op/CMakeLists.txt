cmake_minimum_required(VERSION 4.4)
project(sign CXX)
find_package(tensoryard 0.1 REQUIRED)
tensoryard_add_plugin(sign sign.cpp)
