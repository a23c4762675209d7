# The CUDA plugin. It is built wherever the toolkit is found, and needs no GPU or driver to build.
# CMAKE_CUDA_ARCHITECTURES, or CUDAARCHS in the environment, picks other targets than the release's.
if(NOT TARGET tensoryard::sdk)
  # By itself, against an installed SDK. That is for GPU hosts, whose tools are as old as nvcc needs.
  cmake_minimum_required(VERSION 3.28...4.4)
  project(tensoryard_cuda LANGUAGES CXX)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
  include(GNUInstallDirs)
  find_package(tensoryard REQUIRED)
endif()

# sm_80 code also runs on sm_86 and sm_89, and any other newer GPU compiles the PTX.
set(TENSORYARD_CUDA_RELEASE 75-real 80-real 90a-real 100-real 120-real 80-virtual CACHE INTERNAL "")
if(DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES $ENV{CUDAARCHS} CACHE STRING "The GPUs to build for")
else()
  set(CMAKE_CUDA_ARCHITECTURES ${TENSORYARD_CUDA_RELEASE} CACHE STRING "The GPUs to build for")
endif()
find_package(CUDAToolkit 12.8 QUIET)
option(TENSORYARD_CUDA "Build the CUDA plugin" ${CUDAToolkit_FOUND})
if(NOT TENSORYARD_CUDA)
  return()
endif()
find_package(CUDAToolkit 12.8 REQUIRED)
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
include(nvcc.cmake)
if(NOT DEFINED ENV{CUDAHOSTCXX})
  find_program(CMAKE_CUDA_HOST_COMPILER NAMES ${CMAKE_CXX_COMPILER} g++-15 g++-14 g++-13 g++-12 g++
               VALIDATOR tensoryard_nvcc_accepts)
  if(NOT CMAKE_CUDA_HOST_COMPILER)
    message(FATAL_ERROR "nvcc ${CUDAToolkit_VERSION} accepts no g++ on this machine. Install an older one, "
                        "name one in CUDAHOSTCXX, or pass -DTENSORYARD_CUDA=OFF.")
  endif()
endif()
enable_language(CUDA)
if(CMAKE_CUDA_ARCHITECTURES STREQUAL native AND CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
  set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
endif()
# The kernels for many rows need sm_90a, which every GPU of sm_90 runs.
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90(-real)?$" 90a-real)

file(GLOB sources CONFIGURE_DEPENDS *.cpp kernels/*.cpp kernels/*.cu runtime/*.cpp runtime/*.cu)
tensoryard_add_plugin(cuda ${TENSORYARD_PLUGIN_TYPE} ${sources})
tensoryard_use_nvcc(tensoryard_cuda)
# With warnings as errors, a kernel that spills or uses local memory fails the build.
list(FILTER sources INCLUDE REGEX "\\.cu$")
list(FILTER sources EXCLUDE REGEX "/trigonometry\\.cu$")
set_source_files_properties(${sources} PROPERTIES
  COMPILE_OPTIONS -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)

list(JOIN CMAKE_CUDA_ARCHITECTURES ", sm_" architectures)
string(REPLACE "-real" "" architectures "sm_${architectures}")
string(REGEX REPLACE "sm_([0-9]+)-virtual" "PTX of compute_\\1" architectures "${architectures}")
set_source_files_properties(backend.cpp PROPERTIES
  COMPILE_DEFINITIONS "TY_CUDA_ARCHITECTURES=\"${architectures}\"")

# cuBLASLt is opened on first use, and found through the plugin's run path.
set_source_files_properties(runtime/blas_library.cpp PROPERTIES
  COMPILE_DEFINITIONS "TY_CUBLASLT_SONAME=\"libcublasLt.so.${CUDAToolkit_VERSION_MAJOR}\"")
target_link_libraries(tensoryard_cuda PRIVATE ${CMAKE_DL_LIBS})
get_target_property(blas CUDA::cublasLt IMPORTED_LOCATION)
cmake_path(GET blas PARENT_PATH blas_directory)
set_property(TARGET tensoryard_cuda APPEND PROPERTY BUILD_RPATH ${blas_directory})
set_property(TARGET tensoryard_cuda APPEND PROPERTY INSTALL_RPATH ${blas_directory})

if(PROJECT_NAME STREQUAL tensoryard_cuda)
  install(TARGETS tensoryard_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/tensoryard)
endif()
