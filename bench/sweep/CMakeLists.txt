add_library(bench_sweep MODULE EXCLUDE_FROM_ALL native.cpp)
target_link_libraries(bench_sweep PRIVATE tensoryard::tensoryard)
add_dependencies(bench_sweep tensoryard_cpu)
