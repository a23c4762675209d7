# The programs that scripts/gpu runs on a GPU. No other target builds them.
enable_language(CUDA)
include(${plugin}/nvcc.cmake)

add_library(gpu_ptx_tests OBJECT EXCLUDE_FROM_ALL ../ptx_test.cu)
tensoryard_use_nvcc(gpu_ptx_tests)
target_include_directories(gpu_ptx_tests PRIVATE ..)
target_link_libraries(gpu_ptx_tests PRIVATE tensoryard::sdk GTest::gtest)
set_target_properties(gpu_ptx_tests PROPERTIES CUDA_ARCHITECTURES "${TENSORYARD_CUDA_RELEASE}")

add_executable(gpu_tests EXCLUDE_FROM_ALL
  ../kernels_test.cpp ../products_test.cpp ../interop_test.cpp $<TARGET_OBJECTS:gpu_ptx_tests>)
target_include_directories(gpu_tests PRIVATE ${plugin})
target_link_libraries(gpu_tests PRIVATE test_support CUDA::cudart_static)
set_target_properties(gpu_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_library(gpu_bench MODULE EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/gpu/bridge.cpp)
target_link_libraries(gpu_bench PRIVATE tensoryard::tensoryard)
