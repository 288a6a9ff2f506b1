# Python is looked up when the test runs: a build needs none.
add_test(NAME tree COMMAND python3 -B -m unittest discover WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
