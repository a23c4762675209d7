find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CLI11 2 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

# The notation for operands, and the conformance suite that is built on it. The tests link it too.
file(GLOB check_sources CONFIGURE_DEPENDS check/*.cpp)
add_library(tensoryard_check STATIC arguments.cpp notation.cpp random.cpp ${check_sources})
target_include_directories(tensoryard_check PUBLIC .)
target_link_libraries(tensoryard_check PUBLIC tensoryard::tensoryard fmt::fmt PRIVATE Boost::headers)

file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cpp)
add_executable(tensoryard_cli main.cpp ${command_sources})
target_compile_definitions(tensoryard_cli PRIVATE TY_VERSION="${PROJECT_VERSION}")
target_link_libraries(tensoryard_cli PRIVATE tensoryard_check CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(tensoryard_cli tensoryard_cpu)

file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tensoryard_cli PROPERTIES OUTPUT_NAME tensoryard INSTALL_RPATH $ORIGIN/${to_libraries})
install(TARGETS tensoryard_cli)
