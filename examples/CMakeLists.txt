find_package(CLI11 2 REQUIRED CONFIG)

add_executable(quickstart quickstart/main.cpp)
add_executable(llama llama/main.cpp llama/model.cpp)
add_executable(ltx2_block ltx2_block/main.cpp)
foreach(example quickstart llama ltx2_block)
  target_link_libraries(${example} PRIVATE tensoryard::tensoryard CLI11::CLI11)
  target_compile_options(${example} PRIVATE -O1)  # their time is in the library
  add_dependencies(${example} tensoryard_cpu)
endforeach()
