# A validator for find_program. Each toolkit refuses host compilers that are newer than itself.
function(tensoryard_nvcc_accepts result compiler)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${compiler} -E -x cu /dev/null
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# tensoryard_use_nvcc(<target>): how everything that includes the plugin's device code is compiled.
function(tensoryard_use_nvcc target)
  # nvcc does not know the host compiler's warning flags.
  get_target_property(inherited ${target} COMPILE_OPTIONS)
  set_target_properties(${target} PROPERTIES COMPILE_OPTIONS "")
  if(inherited)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${inherited}>")
  endif()
  # Several ops promise the same bits on every backend, so kernels fuse only where they say so.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:
    --expt-relaxed-constexpr --fmad=false -Xcompiler=-ffp-contract=off
    $<$<BOOL:${TENSORYARD_WERROR}>:--Werror=all-warnings -Xptxas=--warning-as-error>>)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  # The runtime is linked statically, so its last error is never the app's.
  target_link_libraries(${target} PRIVATE CUDA::cudart_static)
  # clang-tidy cannot read nvcc's command lines. It sees these sources in the tests' executor.
  set_target_properties(${target} PROPERTIES
    CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY None EXPORT_COMPILE_COMMANDS OFF)
endfunction()
