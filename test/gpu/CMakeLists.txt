warptune_test(gpu SOURCES *_test.cc USES warptune_bench warptune_search warptune_spec_files warptune_worker)
add_dependencies(gpu_test warptune-worker)
