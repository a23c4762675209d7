add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
# The package has its stubs only once it is built, so mypy checks it here and not with the linters.
add_test(NAME python.types WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/python
         COMMAND ${Python_EXECUTABLE} -m mypy --config-file ${PROJECT_SOURCE_DIR}/pyproject.toml
                 tensoryard ${CMAKE_CURRENT_SOURCE_DIR}/typed_app.py)
set_tests_properties(python PROPERTIES ENVIRONMENT
  "PYTHONPATH=${PROJECT_BINARY_DIR}/python;TY_TEST_PLUGINS=${test_plugins};TENSORYARD_CONFIG=${PROJECT_BINARY_DIR}/tests/configs/cpu.toml")
