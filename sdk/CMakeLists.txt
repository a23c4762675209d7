add_library(tensoryard_sdk INTERFACE)
add_library(tensoryard::sdk ALIAS tensoryard_sdk)
set_target_properties(tensoryard_sdk PROPERTIES EXPORT_NAME sdk)
target_compile_features(tensoryard_sdk INTERFACE cxx_std_20)  # nvcc 13.0 reads these headers, and stops at C++20
target_include_directories(tensoryard_sdk INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

include(cmake/tensoryard-plugin.cmake)

install(TARGETS tensoryard_sdk EXPORT tensoryard)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT sdk)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/tensoryard COMPONENT sdk)
