find_package(Boost 1.74 REQUIRED CONFIG)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(spdlog REQUIRED)
find_package(TBB 2021 REQUIRED)
find_package(tomlplusplus 3 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
if(TENSORYARD_STATIC)
  add_library(tensoryard STATIC ${sources})
else()
  add_library(tensoryard SHARED ${sources})
  # A small op crosses a dozen files, so inlining across them is much of its speed. An archive does
  # without, since only the same compiler could link it.
  set_target_properties(tensoryard PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
endif()
add_library(tensoryard::tensoryard ALIAS tensoryard)
set_target_properties(tensoryard PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(tensoryard
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE src)
list(JOIN TENSORYARD_SHIPPED_PLUGINS " " shipped)
target_compile_definitions(tensoryard PRIVATE BOOST_DLL_USE_STD_FS TY_SHIPPED_PLUGINS="${shipped}")
set_source_files_properties(src/c_api/errors.cpp PROPERTIES COMPILE_DEFINITIONS TY_VERSION="${PROJECT_VERSION}")
set_source_files_properties(src/runtime/workers.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)  # it says why
target_precompile_headers(tensoryard PRIVATE <fmt/format.h> <boost/container/small_vector.hpp>
                          <algorithm> <filesystem> <functional> <map> <mutex> <ranges>)
set_source_files_properties(src/runtime/workers.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(tensoryard
  PUBLIC tensoryard::sdk
  PRIVATE $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
          fmt::fmt spdlog::spdlog TBB::tbb tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS})
target_compile_options(tensoryard PRIVATE -fno-semantic-interposition)
target_link_options(tensoryard PRIVATE LINKER:-Bsymbolic-functions)

install(TARGETS tensoryard EXPORT tensoryard
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT sdk ARCHIVE COMPONENT sdk)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT sdk)

# Tarballs and wheels carry the libraries that the core links. A plain install leaves them out.
set_target_properties(tensoryard PROPERTIES INSTALL_RPATH $ORIGIN/tensoryard/bundled)
foreach(library fmt::fmt spdlog::spdlog TBB::tbb tomlplusplus::tomlplusplus)
  get_target_property(type ${library} TYPE)
  if(type MATCHES "SHARED|UNKNOWN")  # toml++ gives neither its type nor its soname
    get_target_property(file ${library} LOCATION)
    file(REAL_PATH ${file} file)
    execute_process(COMMAND ${CMAKE_OBJDUMP} --private-headers ${file} OUTPUT_VARIABLE headers)
    if(headers MATCHES "SONAME +([^\n]+)")
      install(FILES ${file} RENAME ${CMAKE_MATCH_1}
              DESTINATION ${CMAKE_INSTALL_LIBDIR}/tensoryard/bundled COMPONENT bundled EXCLUDE_FROM_ALL)
    endif()
  endif()
endforeach()
