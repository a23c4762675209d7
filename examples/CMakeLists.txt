add_executable(quickstart quickstart/main.cpp)
target_link_libraries(quickstart PRIVATE tensoryard::tensoryard)
add_dependencies(quickstart tensoryard_cpu)
