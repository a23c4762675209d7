# The executor needs only the toolkit's headers, so it is built even where the real plugin is not.
find_package(CUDAToolkit 12.8 QUIET)
if(NOT CUDAToolkit_FOUND)
  return()
endif()
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context)
set(plugin ${PROJECT_SOURCE_DIR}/plugins/cuda)

# ---- The executor: the plugin's own sources, built by the host compiler over a stand-in for CUDA ----

file(GLOB sources CONFIGURE_DEPENDS executor/*.cpp)
list(FILTER sources EXCLUDE REGEX "/plugin\\.cpp$")
add_library(cuda_stand_in SHARED ${sources})
set_target_properties(cuda_stand_in PROPERTIES
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${test_plugins}/executor)
target_include_directories(cuda_stand_in PUBLIC executor/include . ${plugin})
target_include_directories(cuda_stand_in SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
# Device code reads memory through vectors of words, whatever it holds.
target_compile_options(cuda_stand_in PUBLIC -O1 -fno-strict-aliasing)
target_link_libraries(cuda_stand_in PUBLIC tensoryard::sdk PRIVATE Boost::context)

file(GLOB kernels CONFIGURE_DEPENDS ${plugin}/kernels/*.cu ${plugin}/runtime/*.cu)
file(GLOB host_code CONFIGURE_DEPENDS ${plugin}/kernels/*.cpp ${plugin}/runtime/*.cpp)
set_source_files_properties(${kernels} ptx_test.cu PROPERTIES LANGUAGE CXX SKIP_PRECOMPILE_HEADERS ON)
set(TENSORYARD_PLUGIN_DIRECTORY ${test_plugins}/executor)
tensoryard_add_plugin(executor executor/plugin.cpp ${plugin}/backend.cpp ${host_code} ${kernels})
target_compile_definitions(tensoryard_executor PRIVATE "TY_CUDA_ARCHITECTURES=\"sm_75, sm_80, sm_90a\""
  "TY_CUBLASLT_SONAME=\"$<TARGET_SONAME_FILE_NAME:cuda_stand_in>\"")
set_target_properties(tensoryard_executor PROPERTIES CXX_STANDARD 20)  # as far as nvcc goes
target_link_libraries(tensoryard_executor PRIVATE cuda_stand_in ${CMAKE_DL_LIBS})

add_test_program(cuda_tests kernels_test.cpp products_test.cpp interop_test.cpp ptx_test.cu driver_test.cpp)
target_link_libraries(cuda_tests PRIVATE cuda_stand_in)
add_dependencies(cuda_tests tensoryard_executor)

set(devices 0 1 2)
set(architectures sm90 sm75 sm80)
foreach(index architecture IN ZIP_LISTS devices architectures)
  set(name executor_${architecture})
  add_device_tests(${name} "devices = 'executor:${index}'
plugin_paths = '${test_plugins}/executor'
disable = ['cuda']
adapt.fallback = 'deny'" ROUNDS 1)
  # The suite has nothing for sm_80 that the other two do not run.
  if(architecture STREQUAL sm80)
    set_tests_properties(suite.${name} check.${name} PROPERTIES LABELS slow)
  endif()
  add_test(NAME cuda.${name} COMMAND cuda_tests --gtest_brief=1 --gtest_filter=-Driver.*)
  set(config TENSORYARD_CONFIG=${CMAKE_CURRENT_BINARY_DIR}/configs/${name}.toml)
  set_tests_properties(cuda.${name} PROPERTIES ENVIRONMENT ${config})
endforeach()
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")  # minutes, on kernels that the suite runs too
  set_tests_properties(check.executor_sm90 check.executor_sm75 PROPERTIES LABELS "slow;second")
endif()
# These replace the executor's machine, so they have a process of their own.
add_test(NAME cuda.driver COMMAND cuda_tests --gtest_brief=1 --gtest_filter=Driver.*)
set_tests_properties(cuda.driver PROPERTIES ENVIRONMENT ${config})

# ---- The real plugin ----

if(NOT TENSORYARD_CUDA)
  return()
endif()
add_test(NAME cuda.loads COMMAND tensoryard_cli devices)
set_tests_properties(cuda.loads PROPERTIES
  PASS_REGULAR_EXPRESSION "cuda:0|no NVIDIA driver is installed|cannot list the devices")

add_subdirectory(gpu)
