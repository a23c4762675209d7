find_package(GTest 1.11 REQUIRED CONFIG)
find_package(TBB 2021 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

set(test_plugins ${CMAKE_CURRENT_BINARY_DIR}/plugins)
add_subdirectory(plugins)

add_library(test_support STATIC support/support.cpp support/tiny_llama.cpp)
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC TY_TEST_PLUGINS="${test_plugins}")
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")  # optimizing its checks takes longer than running them
  target_compile_options(test_support PUBLIC -O0)
else()
  target_compile_options(test_support PUBLIC -O1)
endif()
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
  add_test(NAME check.${name} COMMAND ${arg_LAUNCHER} $<TARGET_FILE:tensoryard_cli> check --fallback --rounds ${arg_ROUNDS})
  set_tests_properties(suite.${name} check.${name} PROPERTIES ENVIRONMENT TENSORYARD_CONFIG=${file} LABELS "${arg_LABELS}")
endfunction()

add_test_program(suite_tests suite/*.cpp ../examples/llama/model.cpp)

# The thread pool's source is built in again, since the library does not export it.
add_test_program(unit_tests core/*.cpp sdk/*.cpp cli/*.cpp ../core/src/runtime/threads.cpp
                 ../core/src/runtime/workers.cpp)
target_include_directories(unit_tests PRIVATE ../core/src)
target_compile_definitions(unit_tests PRIVATE TY_CLI="$<TARGET_FILE:tensoryard_cli>")
target_link_libraries(unit_tests PRIVATE TBB::tbb nlohmann_json::nlohmann_json)
add_dependencies(unit_tests tensoryard_cli)
add_test(NAME units COMMAND unit_tests --gtest_brief=1)
set_tests_properties(units PROPERTIES ENVIRONMENT
                     TENSORYARD_CONFIG=${CMAKE_CURRENT_BINARY_DIR}/configs/cpu.toml)
add_subdirectory(stress)

add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/run.sh ${PROJECT_BINARY_DIR}
                              ${test_plugins} "${CMAKE_CXX_FLAGS}")
add_test(NAME subproject COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/subproject.sh ${PROJECT_SOURCE_DIR}
                                 ${CMAKE_CURRENT_BINARY_DIR}/subproject)
set_tests_properties(subproject PROPERTIES LABELS slow)
add_library(installed_app_for_lint OBJECT EXCLUDE_FROM_ALL install/app.cpp)
target_link_libraries(installed_app_for_lint PRIVATE tensoryard::tensoryard)
if(TARGET quickstart)
  add_test(NAME quickstart COMMAND quickstart)
  set_tests_properties(quickstart PROPERTIES LABELS slow)
endif()

set(cpu "devices = 'cpu'\n")
add_device_tests(cpu "${cpu}")
add_device_tests(cpu_reference "${cpu}backend.cpu.kernels = 'reference'" ROUNDS 0)
foreach(isa avx512 avx2 portable)
  add_device_tests(cpu_${isa} "${cpu}threads = 3\nbackend.cpu.isa = '${isa}'" ROUNDS 1)
endforeach()

set(late "devices = 'late'\nplugin_paths = '${test_plugins}/late'\n")
add_device_tests(late "${late}")
add_device_tests(late_bare "${late}backend.late = {kernels = 'none', streams = false}" ROUNDS 1)

# The suite's cases of 8 GiB, one device at a time.
file(CONFIGURE OUTPUT configs/late_large.toml CONTENT "${late}backend.late.memory = 10000000000\n")
foreach(name cpu cpu_reference cpu_avx2 cpu_portable late_large)
  set(filter *Huge.*)
  if(name STREQUAL late_large)  # it casts only contiguous views, so the cast's case would take 24 GiB
    set(filter *Huge.*FarApart*)
  endif()
  add_test(NAME huge.${name} COMMAND suite_tests --gtest_also_run_disabled_tests --gtest_filter=${filter})
  set_tests_properties(huge.${name} PROPERTIES LABELS slow RESOURCE_LOCK memory
                       ENVIRONMENT TENSORYARD_CONFIG=${CMAKE_CURRENT_BINARY_DIR}/configs/${name}.toml)
endforeach()

# Under the sanitizers these take minutes, on code that their suites and the other checks run too.
# `./dev test --all` runs those labelled `second`.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  set_tests_properties(suite.cpu_avx512 check.cpu_avx512 check.cpu_avx2 check.cpu_portable
                       check.cpu_reference check.late suite.late_bare check.late_bare PROPERTIES LABELS "slow;second")
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(model Nehalem IvyBridge Haswell)
    add_device_tests(${model} "${cpu}" ROUNDS 0 LABELS slow LAUNCHER qemu-x86_64 -cpu ${model})
  endforeach()
elseif(CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  foreach(model cortex-a53 neoverse-n1)  # without dot products, and with them
    add_device_tests(${model} "${cpu}" ROUNDS 0 LABELS arm LAUNCHER qemu-aarch64 -cpu ${model})
  endforeach()
endif()

if(TENSORYARD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_subdirectory(python)
  add_subdirectory(docs)
endif()
add_subdirectory(cuda)
add_subdirectory(fuzz)
add_subdirectory(vulkan)
