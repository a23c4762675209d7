find_package(GTest 1.11 REQUIRED CONFIG)
find_package(TBB 2021 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

set(test_plugins ${CMAKE_CURRENT_BINARY_DIR}/plugins)
add_subdirectory(plugins)

add_library(test_support STATIC support/support.cpp)
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC TY_TEST_PLUGINS="${test_plugins}")
target_compile_options(test_support PUBLIC -O1)
target_link_libraries(test_support PUBLIC tensoryard_check GTest::gmock_main)
target_precompile_headers(test_support PRIVATE support/support.hpp)

function(add_test_program name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support)
  target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/support.hpp)
  add_dependencies(${name} tensoryard_cpu test_plugins)
endfunction()

# add_device_tests(<name> <config text> [ROUNDS <n>] [LABELS <label>...] [LAUNCHER <command>...])
#
# Runs the suite and `tensoryard check` on the default device of a config.
function(add_device_tests name config)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" ROUNDS "LABELS;LAUNCHER")
  if(NOT DEFINED arg_ROUNDS)
    set(arg_ROUNDS 2)
  endif()
  set(file ${CMAKE_CURRENT_BINARY_DIR}/configs/${name}.toml)
  file(CONFIGURE OUTPUT ${file} CONTENT "log = 'error'\n${config}\n")
  add_test(NAME suite.${name} COMMAND ${arg_LAUNCHER} $<TARGET_FILE:suite_tests> --gtest_brief=1)
  add_test(NAME check.${name} COMMAND ${arg_LAUNCHER} $<TARGET_FILE:tensoryard_cli> check --rounds ${arg_ROUNDS})
  set_tests_properties(suite.${name} check.${name} PROPERTIES ENVIRONMENT TENSORYARD_CONFIG=${file} LABELS "${arg_LABELS}")
endfunction()

add_test_program(suite_tests suite/*.cpp)

set(cpu "devices = 'cpu'\n")
add_device_tests(cpu "${cpu}")
add_device_tests(cpu_reference "${cpu}backend.cpu.kernels = 'reference'" ROUNDS 0)
foreach(isa avx512 avx2 portable)
  add_device_tests(cpu_${isa} "${cpu}threads = 3\nbackend.cpu.isa = '${isa}'" ROUNDS 1)
endforeach()

set(late "devices = 'late'\nplugin_paths = '${test_plugins}/late'\n")
add_device_tests(late "${late}")
add_device_tests(late_bare "${late}backend.late = {kernels = 'none', streams = false}" ROUNDS 1)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(model Nehalem IvyBridge Haswell)
    add_device_tests(${model} "${cpu}" ROUNDS 0 LABELS slow LAUNCHER qemu-x86_64 -cpu ${model})
  endforeach()
endif()

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cuda)
  add_subdirectory(cuda)
endif()
