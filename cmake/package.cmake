# What find_package reads, and the tarballs that CPack makes.
include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/tensoryard)
install(EXPORT tensoryard NAMESPACE tensoryard:: FILE tensoryard-targets.cmake
        DESTINATION ${package_directory} COMPONENT sdk)
configure_file(cmake/tensoryard-config.cmake tensoryard-config.cmake @ONLY)
write_basic_package_version_file(tensoryard-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tensoryard-config.cmake
              ${PROJECT_BINARY_DIR}/tensoryard-config-version.cmake
        DESTINATION ${package_directory} COMPONENT sdk)
install(DIRECTORY sdk/cmake/ DESTINATION ${package_directory} COMPONENT sdk)

if(TARGET tensoryard_cli)
  get_target_property(libraries tensoryard_cli INSTALL_RPATH)
  set_property(TARGET tensoryard_cli APPEND PROPERTY INSTALL_RPATH ${libraries}/tensoryard/bundled)
endif()

# The notices of the libraries that are bundled or compiled in, from where Debian keeps them.
foreach(package libcli11-dev libfmt-dev libhwy-dev libspdlog-dev libtbb-dev libtomlplusplus-dev
                libvulkan-dev nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright RENAME ${package}.txt
          DESTINATION ${TENSORYARD_NOTICES} COMPONENT bundled EXCLUDE_FROM_ALL OPTIONAL)
endforeach()
install(FILES /usr/share/common-licenses/Apache-2.0
        DESTINATION ${TENSORYARD_NOTICES} COMPONENT bundled EXCLUDE_FROM_ALL OPTIONAL)

if(PROJECT_IS_TOP_LEVEL)
  # One tarball for each component. They unpack over each other, into one prefix.
  set(CPACK_GENERATOR TGZ)
  set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
  set(CPACK_PACKAGING_INSTALL_PREFIX /tensoryard-${PROJECT_VERSION})
  set(CPACK_PACKAGE_FILE_NAME tensoryard-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_SOURCE_GENERATOR "")
  include(CPack)
endif()
