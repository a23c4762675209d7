# What the shaders that read block formats need of the build. It edits the list `shaders`.

# Lists shaders/formats for the shaders, as "decoders.glsl", and for the kernels, as "decoders.hpp".
function(tensoryard_list_decoders)
  file(GLOB files CONFIGURE_DEPENDS shaders/formats/*.glsl)
  set(count 0)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    string(APPEND includes "#include \"formats/${name}.glsl\"\n")
    string(APPEND cases "    case ${count}: ${name}(group); break;\n")
    string(APPEND names "    \"${name}\",\n")
    math(EXPR count "${count} + 1")
  endforeach()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${folder}/decoders.glsl CONTENT
       "${includes}void decode_fields(uint group) {\n  switch (DECODER) {\n${cases}  }\n}\n")
  file(CONFIGURE OUTPUT ${folder}/decoders.hpp CONTENT
       "#pragma once\n#include <array>\n#include <string_view>\nnamespace tensoryard::vulkan {
inline constexpr std::array<std::string_view, ${count}> decoders{\n${names}};\n}\n")
endfunction()
tensoryard_list_decoders()

set(probe ${CMAKE_CURRENT_BINARY_DIR}/generated/probe.comp)
file(CONFIGURE OUTPUT ${probe} CONTENT "#version 460\n#extension GL_EXT_bfloat16 : require
#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
execute_process(COMMAND ${Vulkan_GLSLC_EXECUTABLE} --target-env=vulkan1.3 ${probe} -o ${probe}.spv
                RESULT_VARIABLE glslc_status ERROR_QUIET)
file(STRINGS ${Vulkan_INCLUDE_DIR}/vulkan/vulkan_core.h header_line REGEX "define VK_KHR_shader_bfloat16 ")
if(glslc_status EQUAL 0 AND header_line)
  target_compile_definitions(tensoryard_vulkan PRIVATE TY_VULKAN_MATRICES)
else()
  message(STATUS "Vulkan: no cooperative matrices, since glslc or the headers lack VK_KHR_shader_bfloat16")
  list(FILTER shaders EXCLUDE REGEX multiply_matrices)
endif()
