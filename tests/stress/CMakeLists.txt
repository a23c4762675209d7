# A program of its own, since it replaces operator new. `./dev test --threads` builds only this, so
# it depends on no more plugins than it needs.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(stress_tests ${sources} ${PROJECT_SOURCE_DIR}/examples/llama/model.cpp)
target_link_libraries(stress_tests PRIVATE test_support)
target_precompile_headers(stress_tests PRIVATE ../support/support.hpp)
add_dependencies(stress_tests tensoryard_cpu tensoryard_late)

function(add_stress_test name filter)
  add_test(NAME stress.${name} COMMAND stress_tests --gtest_filter=${filter} ${ARGN})
  set_tests_properties(stress.${name} PROPERTIES ENVIRONMENT
                       TENSORYARD_CONFIG=${PROJECT_BINARY_DIR}/tests/configs/cpu.toml)
endfunction()

add_stress_test(faults *Faults.*)
add_stress_test(threads Sharing.*)
add_stress_test(memory Memory.*)
add_stress_test(ten_million Memory.DISABLED_* --gtest_also_run_disabled_tests)
set_tests_properties(stress.ten_million PROPERTIES LABELS slow)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  foreach(race Tasks Calls)
    add_stress_test(threads.race_of_${race} PlantedRace.*${race}* --gtest_also_run_disabled_tests)
    set_tests_properties(stress.threads.race_of_${race} PROPERTIES
                         PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race|SKIPPED")
  endforeach()
endif()
