# Gives tensoryard::tensoryard for apps, and tensoryard::sdk and tensoryard_add_plugin() for plugins.
cmake_policy(PUSH)
cmake_policy(VERSION 3.28...4.4)  # the CUDA plugin's range, since it is built against this
if("@TENSORYARD_STATIC@")  # the app then links what the library does, C++'s own library included
  enable_language(CXX)
  include(CMakeFindDependencyMacro)
  foreach(tensoryard_dependency fmt spdlog TBB tomlplusplus)
    find_dependency(${tensoryard_dependency})
  endforeach()
  if("@TENSORYARD_CUDA@")
    find_dependency(CUDAToolkit)
  endif()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/tensoryard-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/tensoryard-plugin.cmake)
cmake_policy(POP)
