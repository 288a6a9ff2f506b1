find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME tree COMMAND Python3::Interpreter -B -m unittest discover WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
