# Gives tensoryard::tensoryard for apps, and tensoryard::sdk and tensoryard_add_plugin() for plugins.
include(${CMAKE_CURRENT_LIST_DIR}/tensoryard-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/tensoryard-plugin.cmake)
