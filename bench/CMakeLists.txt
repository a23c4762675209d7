set(GGML_SOURCE "" CACHE PATH "ggml's source folder")
set(TORCH_ROOT "" CACHE PATH "The folder of Python's torch package; without it, libtorch is left out")

find_package(Boost 1.74 REQUIRED CONFIG)
find_package(Threads REQUIRED)

add_custom_target(contestants)
function(add_contestant name)
  add_library(bench_${name} MODULE EXCLUDE_FROM_ALL contestants/${name}.cpp contestants/entry.cpp)
  target_link_libraries(bench_${name} PRIVATE ${ARGN})
  add_dependencies(contestants bench_${name})
endfunction()

add_contestant(tensoryard tensoryard::tensoryard)
add_dependencies(bench_tensoryard tensoryard_cpu)

add_contestant(ceilings Threads::Threads)
target_compile_options(bench_ceilings PRIVATE -march=native -ffp-contract=fast)

# As llama.cpp builds it: for this CPU, with OpenMP, llamafile's kernels and repacking.
include(ExternalProject)
set(ggml_prefix ${CMAKE_CURRENT_BINARY_DIR}/ggml)
file(WRITE ${ggml_prefix}/wrapper/CMakeLists.txt
  "cmake_minimum_required(VERSION 3.22)\nproject(wrapper C CXX)\nadd_subdirectory(\"${GGML_SOURCE}\" ggml)\n")
set(ggml_libraries ${ggml_prefix}/lib/libggml-cpu.so ${ggml_prefix}/lib/libggml-base.so)
ExternalProject_Add(ggml SOURCE_DIR ${ggml_prefix}/wrapper PREFIX ${ggml_prefix} EXCLUDE_FROM_ALL ON
  CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=ON -DGGML_LLAMAFILE=ON
             -DCMAKE_LIBRARY_OUTPUT_DIRECTORY=${ggml_prefix}/lib --log-level=ERROR
  INSTALL_COMMAND "" BUILD_BYPRODUCTS ${ggml_libraries})
add_contestant(ggml ${ggml_libraries} Boost::headers)
target_include_directories(bench_ggml SYSTEM PRIVATE ${GGML_SOURCE}/include)
add_dependencies(bench_ggml ggml)

if(TORCH_ROOT)
  add_contestant(libtorch ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so)
  target_include_directories(bench_libtorch SYSTEM PRIVATE ${TORCH_ROOT}/include)
endif()
