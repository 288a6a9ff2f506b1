# These run on the simulated GPU. scripts/test-gpu.sh runs the same programs on a real one, with more cases.
if(NOT TARGET gyre_cuda)
  add_test(NAME cuda_needs_the_toolkit COMMAND ${CMAKE_COMMAND} -E echo "Skipped: this build has no CUDA back end")
  set_tests_properties(cuda_needs_the_toolkit PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()
gyre_tests(cuda gyre_cli gyre_train gyre_data ${CMAKE_DL_LIBS})
add_dependencies(cuda_tests gyre_cuda)

add_test(NAME cuda_core COMMAND core_tests --gtest_brief=1)
add_test(NAME cuda_layers COMMAND layers_tests --gtest_brief=1 --gtest_filter=CheckLayer.Every*)
add_test(NAME cuda_int8 COMMAND int8_tests --gtest_brief=1 --gtest_filter=Int8Products.Give*:Int8Products.AState*:Int8Products.Training*)
set(simulated LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/gpu-simulator GYRE_SIMULATED_GPUS=2 GYRE_TEST_DEVICE=cuda GYRE_SEEDS=4
              GYRE_SOURCE_DIR=${PROJECT_SOURCE_DIR})
set_tests_properties(cuda cuda_core cuda_layers cuda_int8 PROPERTIES ENVIRONMENT "${simulated}")

if(TARGET gyre_program)
  add_test(NAME cuda_missing COMMAND gyre_program train ${PROJECT_SOURCE_DIR}/configs/adding.json --device cuda)
  set_tests_properties(cuda_missing PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
                                               PASS_REGULAR_EXPRESSION "No GPU can be used: .* use the device cpu")
endif()
