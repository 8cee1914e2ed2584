warptune_test(gpu SOURCES *_test.cc USES warptune_bench warptune_search warptune_spec_files warptune_worker)
# It travels in the bundle.
target_compile_options(gpu_test PRIVATE -Os)
add_dependencies(gpu_test warptune-worker)
