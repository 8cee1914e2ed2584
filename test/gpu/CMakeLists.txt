warptune_test(gpu
  SOURCES bench_test.cc chain_test.cc corner_test.cc launch_test.cc random_test.cc unsound_test.cc
  USES warptune_measure warptune_search warptune_spec_files warptune_worker)
add_dependencies(gpu_test warptune-worker)
