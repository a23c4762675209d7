# The Python package. In the build tree it is whole in python/tensoryard. In a wheel, the package's
# folder is the install prefix.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind REQUIRED CONFIG)
find_package(Boost 1.74 REQUIRED CONFIG)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tensoryard)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(tensoryard_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tensoryard ${sources})
target_link_libraries(tensoryard_python PRIVATE tensoryard::tensoryard Boost::headers)
add_dependencies(tensoryard_python tensoryard_cpu)
set_target_properties(tensoryard_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
# Most of the time to compile a file goes on the headers, and only a call's own code needs speed.
target_compile_options(tensoryard_python PRIVATE $<$<CONFIG:Release>:-O2>)
if(NOT CMAKE_EXPORT_COMPILE_COMMANDS)
  set_target_properties(tensoryard_python PROPERTIES UNITY_BUILD ON)
endif()

file(GLOB modules CONFIGURE_DEPENDS tensoryard/*.py tensoryard/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(path IN LISTS modules ITEMS ${PROJECT_BINARY_DIR}/bin)
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

add_custom_command(OUTPUT ${package}/_native.pyi VERBATIM
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/make_stubs.py ${package}
  DEPENDS tensoryard_python tensoryard make_stubs.py)
add_custom_target(tensoryard_stubs ALL DEPENDS ${package}/_native.pyi)

if(SKBUILD)
  install(TARGETS tensoryard_python DESTINATION .)
  install(FILES ${package}/_native.pyi DESTINATION .)
  file(GLOB notices ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${notices} RENAME nanobind.txt DESTINATION ${TENSORYARD_NOTICES})
  # A wheel cannot hold links, so the library has one name.
  set_property(TARGET tensoryard PROPERTY VERSION)
  set_property(TARGET tensoryard PROPERTY SOVERSION)
endif()
