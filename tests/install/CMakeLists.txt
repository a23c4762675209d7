# An app that knows only the installed package.
cmake_minimum_required(VERSION 4.4)
project(app CXX)
find_package(tensoryard 0.1 REQUIRED)
add_executable(app app.cpp ${GUIDE}/parts.cpp)
target_link_libraries(app PRIVATE tensoryard::tensoryard)
