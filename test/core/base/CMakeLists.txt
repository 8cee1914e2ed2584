add_library(fake_cuda_library MODULE fake_cuda_library.cc)
set_target_properties(fake_cuda_library PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/lib)

warptune_test(base SOURCES *_test.cc USES warptune_base)
target_compile_definitions(base_test PRIVATE FAKE_CUDA_LIBRARY="$<TARGET_FILE:fake_cuda_library>"
  FAKE_DRIVER="$<TARGET_FILE:fake_driver>")
add_dependencies(base_test fake_cuda_library fake_driver)
