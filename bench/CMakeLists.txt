set(GGML_SOURCE "" CACHE PATH "ggml's source folder, within llama.cpp's")
set(TORCH_ROOT "" CACHE PATH "The folder of Python's torch package; without it, libtorch is left out")

find_package(Boost 1.74 REQUIRED CONFIG)
find_package(Threads REQUIRED)

include(ExternalProject)

# Makes libbench_<name><suffix>.so, as part of the target contestants<suffix>.
function(add_contestant name suffix)
  add_library(bench_${name}${suffix} MODULE EXCLUDE_FROM_ALL contestants/${name}.cpp contestants/entry.cpp)
  target_link_libraries(bench_${name}${suffix} PRIVATE ${ARGN})
  add_dependencies(contestants${suffix} bench_${name}${suffix})
endfunction()

# The contestants that are compiled for one CPU. Further arguments are ggml's options for it.
function(add_contestants_for suffix architecture)
  add_custom_target(contestants${suffix})

  add_contestant(tensoryard "${suffix}" tensoryard::tensoryard)
  add_dependencies(bench_tensoryard${suffix} tensoryard_cpu)

  add_contestant(ceilings "${suffix}" Threads::Threads)
  target_compile_options(bench_ceilings${suffix} PRIVATE -march=${architecture} -ffp-contract=fast)

  # As llama.cpp builds it: with OpenMP, llamafile's kernels and repacking.
  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/ggml${suffix})
  file(WRITE ${prefix}/wrapper/CMakeLists.txt
    "cmake_minimum_required(VERSION 4.4)\nproject(wrapper C CXX)\nadd_subdirectory(\"${GGML_SOURCE}/..\" llama)\n")
  set(libraries ${prefix}/build/bin/libggml-cpu.so ${prefix}/build/bin/libggml-base.so)
  ExternalProject_Add(ggml${suffix} SOURCE_DIR ${prefix}/wrapper PREFIX ${prefix} EXCLUDE_FROM_ALL ON
    CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON ${ARGN} -DGGML_LLAMAFILE=ON --log-level=ERROR
    BINARY_DIR ${prefix}/build BUILD_COMMAND ${CMAKE_COMMAND} --build . --target ggml
    INSTALL_COMMAND "" BUILD_BYPRODUCTS ${libraries})
  add_contestant(ggml "${suffix}" ${libraries} Boost::headers)
  target_include_directories(bench_ggml${suffix} SYSTEM PRIVATE ${GGML_SOURCE}/include)
  add_dependencies(bench_ggml${suffix} ggml${suffix})
endfunction()

add_contestants_for("" native -DGGML_NATIVE=ON)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_contestants_for(_avx2 haswell -DGGML_NATIVE=OFF -DGGML_SSE42=ON -DGGML_AVX=ON -DGGML_AVX2=ON
                      -DGGML_BMI2=ON -DGGML_FMA=ON -DGGML_F16C=ON)
  target_compile_definitions(bench_tensoryard_avx2 PRIVATE TY_BENCH_ISA="avx2")
endif()

# Whole models, which take minutes more to build.
add_custom_target(contestants_models)
add_contestant(llama_example _models tensoryard::tensoryard)
target_sources(bench_llama_example_models PRIVATE ../examples/llama/model.cpp)
target_include_directories(bench_llama_example_models PRIVATE ../examples/llama)
set(libllama ${CMAKE_CURRENT_BINARY_DIR}/ggml/build/bin/libllama.so)
add_custom_command(OUTPUT ${libllama} COMMAND ${CMAKE_COMMAND} --build ggml/build --target llama DEPENDS ggml)
add_custom_target(llama_cpp DEPENDS ${libllama})
add_contestant(llama_cpp _models ${libllama})
target_include_directories(bench_llama_cpp_models SYSTEM PRIVATE ${GGML_SOURCE}/include ${GGML_SOURCE}/../include)
add_dependencies(bench_llama_cpp_models llama_cpp)
add_dependencies(contestants_models tensoryard_cpu llama ltx2_block)

if(TORCH_ROOT)
  add_contestant(libtorch "" ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so)
  target_include_directories(bench_libtorch SYSTEM PRIVATE ${TORCH_ROOT}/include)
endif()
