warptune_test(launch SOURCES cublaslt_api_test.cc cudnn_step_test.cc launcher_test.cc USES warptune_launch)

# The launcher takes a libcuda.so.1 that is loaded already.
add_library(memory_driver SHARED memory_driver.cc)
set_target_properties(memory_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/memory_driver_library)
target_link_libraries(memory_driver PRIVATE warptune_options cuda_headers)
warptune_test(workspace SOURCES workspace_test.cc USES warptune_launch memory_driver)
