# tensoryard_add_plugin(<name> <source>...)
#
# Adds the target tensoryard_<name>, which builds libtensoryard_<name>.so. It exports only the entry
# symbol, and is compiled without contraction, since several ops promise the same bits everywhere.
function(tensoryard_add_plugin name)
  set(target tensoryard_${name})
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE tensoryard::sdk)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:C,CXX>:-ffp-contract=off>)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)
  set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
  if(TENSORYARD_PLUGIN_DIRECTORY)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${TENSORYARD_PLUGIN_DIRECTORY})
  endif()
endfunction()
