# The bench takes a libcuda.so.1 that is loaded already.
add_library(simulated_driver SHARED driver.cc)
set_target_properties(simulated_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(simulated_driver PRIVATE warptune_options cuda_headers)

warptune_test(unsound SOURCES unsound_test.cc USES warptune_bench warptune_search warptune_spec_files)
target_link_libraries(unsound_test PRIVATE -Wl,--no-as-needed simulated_driver)
target_compile_definitions(unsound_test PRIVATE WARPTUNE_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
