set(GGML_VULKAN_PREFIX "" CACHE PATH "Where a ggml with its Vulkan backend is installed")

find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CLI11 2 REQUIRED)

add_executable(vulkan_bench EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(vulkan_bench PRIVATE tensoryard_check CLI11::CLI11)
add_dependencies(vulkan_bench tensoryard_cpu tensoryard_vulkan)

if(GGML_VULKAN_PREFIX)
  target_sources(vulkan_bench PRIVATE ggml.cpp)
  # As bare flags, so that the prefix's other headers and libraries replace none of the system's.
  target_compile_options(vulkan_bench PRIVATE -idirafter ${GGML_VULKAN_PREFIX}/include)
  target_link_libraries(vulkan_bench PRIVATE Boost::headers -L${GGML_VULKAN_PREFIX}/lib
                        -Wl,-rpath,${GGML_VULKAN_PREFIX}/lib -lggml-vulkan -lggml-base)
else()
  target_sources(vulkan_bench PRIVATE no_ggml.cpp)
endif()
