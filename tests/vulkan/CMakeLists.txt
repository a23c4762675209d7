if(NOT TARGET tensoryard_vulkan)
  return()
endif()
add_dependencies(suite_tests tensoryard_vulkan)

# ---- The strict layer: strict/control.hpp ----

file(GLOB sources CONFIGURE_DEPENDS strict/*.cpp)
add_library(strict_layer SHARED ${sources})
target_include_directories(strict_layer PUBLIC .)
target_include_directories(strict_layer SYSTEM PRIVATE ${Vulkan_INCLUDE_DIR})
target_compile_options(strict_layer PRIVATE -O1)
set(layers ${CMAKE_CURRENT_BINARY_DIR}/layers)
file(GENERATE OUTPUT ${layers}/strict.json INPUT strict/manifest.json.in)

# ---- The programs ----

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER sources EXCLUDE REGEX "/driver_test\\.cpp$")
add_test_program(vulkan_tests ${sources})  # for any device
add_test_program(vulkan_driver_tests driver_test.cpp)
target_link_libraries(vulkan_driver_tests PRIVATE strict_layer)
add_executable(vulkan_exit exit.cpp)
target_link_libraries(vulkan_exit PRIVATE tensoryard::tensoryard)
add_dependencies(vulkan_tests tensoryard_vulkan)
add_dependencies(vulkan_driver_tests tensoryard_vulkan)

# ---- The runs: on lavapipe, under the validation layer, which must say nothing ----

find_file(TENSORYARD_LAVAPIPE NAMES lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json lvp_icd.json
          PATH_SUFFIXES share/vulkan/icd.d REQUIRED)
set(config "devices = 'vulkan:0'\ndisable = ['cuda']\nadapt.fallback = 'deny'")
if(TARGET tensoryard_executor)
  string(APPEND config "\nplugin_paths = '${test_plugins}/executor'")
endif()

# on_lavapipe(<config name> <layers> <test>...)
function(on_lavapipe config names)
  set(environment
    TENSORYARD_CONFIG=${CMAKE_CURRENT_BINARY_DIR}/configs/${config}.toml
    VK_DRIVER_FILES=${TENSORYARD_LAVAPIPE} VK_ADD_LAYER_PATH=${layers} VK_INSTANCE_LAYERS=${names}
    LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.txt
    VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT)
  # The leak checker can misread the bounds of a loaded library's thread-local block, and crash.
  set_tests_properties(${ARGN} PROPERTIES ENVIRONMENT "${environment}"
                       ENVIRONMENT_MODIFICATION ASAN_OPTIONS=path_list_append:intercept_tls_get_addr=0
                       FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)|VUID-|SYNC-HAZARD")
endfunction()

set(validation VK_LAYER_KHRONOS_validation)
set(strict ${validation}:VK_LAYER_TENSORYARD_strict)

add_device_tests(vulkan "${config}" ROUNDS 1)
add_test(NAME vulkan.kernels COMMAND vulkan_tests --gtest_brief=1)
on_lavapipe(vulkan ${validation} suite.vulkan check.vulkan vulkan.kernels)

add_device_tests(vulkan_strict "${config}" ROUNDS 1)
add_test(NAME vulkan.strict COMMAND vulkan_tests --gtest_brief=1)
add_test(NAME vulkan.driver COMMAND vulkan_driver_tests --gtest_brief=1)
on_lavapipe(vulkan_strict ${strict} suite.vulkan_strict check.vulkan_strict vulkan.strict vulkan.driver)

add_test(NAME vulkan.exit COMMAND sh -c "for run in $(seq 100); do \"$0\" $run || exit; done"
                                  $<TARGET_FILE:vulkan_exit>)
on_lavapipe(vulkan "" vulkan.exit)

# Their time goes to making pipelines. The strict run of the suite keeps its random calls.
set_tests_properties(check.vulkan check.vulkan_strict PROPERTIES LABELS slow)
set_property(TEST suite.vulkan APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-Property.*)

# These would spend minutes in the driver's compiler, on no host code that the others leave out.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  set_tests_properties(suite.vulkan vulkan.kernels vulkan.exit PROPERTIES LABELS slow)
  set_property(TEST suite.vulkan_strict APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-Property.*)
endif()

add_test(NAME vulkan.no_driver COMMAND tensoryard_cli devices)
set_tests_properties(vulkan.no_driver PROPERTIES ENVIRONMENT VK_DRIVER_FILES=/nonexistent.json
                     PASS_REGULAR_EXPRESSION "unavailable: vulkan: no Vulkan driver is installed")
# Files of the loader's names that are no libraries hide the real one.
foreach(name libvulkan.so libvulkan.so.1)
  file(CONFIGURE OUTPUT no_loader/${name} CONTENT "")
endforeach()
add_test(NAME vulkan.no_loader COMMAND tensoryard_cli devices)
set_tests_properties(vulkan.no_loader PROPERTIES
  ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/no_loader
  PASS_REGULAR_EXPRESSION "unavailable: vulkan: no Vulkan loader")

# For scripts/gpu.
find_package(fmt REQUIRED)
add_executable(gpu_beside EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/gpu/beside.cpp)
target_link_libraries(gpu_beside PRIVATE tensoryard::tensoryard fmt::fmt)
find_package(CLI11 2 REQUIRED CONFIG)
add_executable(gpu_llama EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/gpu/llama.cpp
                                          ${PROJECT_SOURCE_DIR}/examples/llama/model.cpp)
target_include_directories(gpu_llama PRIVATE ${PROJECT_SOURCE_DIR}/examples/llama)
target_link_libraries(gpu_llama PRIVATE tensoryard_check CLI11::CLI11)
