# tensoryard_embed_shaders(<target> <file.comp>...)
#
# Compiles each file to SPIR-V, which the target finds as `shaders::<file>` in "shaders.hpp".
function(tensoryard_embed_shaders target)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source STEM name)
    set(words ${folder}/${name}.words)
    add_custom_command(OUTPUT ${words} DEPENDS ${source} DEPFILE ${words}.d VERBATIM
      COMMAND ${Vulkan_GLSLC_EXECUTABLE} --target-env=vulkan1.3 -O -Werror -mfmt=c -MD
              -I ${CMAKE_CURRENT_SOURCE_DIR}/shaders -I ${folder} ${source} -o ${words})
    target_sources(${target} PRIVATE ${words})
    string(APPEND declarations "extern const Shader ${name};\n")
    string(APPEND definitions "constexpr std::uint32_t ${name}_words[] =\n#include \"${name}.words\"\n;\n"
                              "constinit const Shader ${name}{\"${name}\", ${name}_words};\n")
  endforeach()
  set(namespace "namespace tensoryard::vulkan::shaders")
  file(CONFIGURE OUTPUT ${folder}/shaders.hpp CONTENT
       "#pragma once\n#include \"runtime/dispatch.hpp\"\n${namespace} {\n${declarations}}\n")
  file(CONFIGURE OUTPUT ${folder}/shaders.cpp CONTENT
       "#include \"shaders.hpp\"\n${namespace} {\n${definitions}}\n")
  target_sources(${target} PRIVATE ${folder}/shaders.cpp)
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
