cmake_minimum_required(VERSION 3.22)
project(tensoryard VERSION 0.1.0 LANGUAGES C CXX)

option(TENSORYARD_TESTS "Build the tests" OFF)
option(TENSORYARD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TENSORYARD_BENCH "Build the benchmarks, which need ggml's source and PyTorch" OFF)
option(TENSORYARD_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    $<$<BOOL:${TENSORYARD_WERROR}>:-Werror>)

# The build tree has the shape of an installed prefix, so the core finds its plugins in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(TENSORYARD_PLUGIN_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tensoryard)

# A config may name these even where they are not installed.
set(TENSORYARD_SHIPPED_PLUGINS cpu cuda vulkan)

add_subdirectory(sdk)
add_subdirectory(core)
add_subdirectory(plugins/cpu)
add_subdirectory(plugins/cuda)
add_subdirectory(plugins/vulkan)
add_custom_target(plugins)
foreach(name IN LISTS TENSORYARD_SHIPPED_PLUGINS)
  if(TARGET tensoryard_${name})
    add_dependencies(plugins tensoryard_${name})
  endif()
endforeach()
add_subdirectory(cli)
if(TENSORYARD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(TENSORYARD_BENCH)
  add_subdirectory(bench)
endif()
if(TARGET tensoryard_vulkan)
  add_subdirectory(bench/vulkan)
endif()
if(TENSORYARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/tensoryard)
install(EXPORT tensoryard NAMESPACE tensoryard:: FILE tensoryard-targets.cmake
        DESTINATION ${package_directory})
write_basic_package_version_file(tensoryard-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/tensoryard-config.cmake sdk/cmake/tensoryard-plugin.cmake sdk/cmake/plugin.map
              ${PROJECT_BINARY_DIR}/tensoryard-config-version.cmake
        DESTINATION ${package_directory})
