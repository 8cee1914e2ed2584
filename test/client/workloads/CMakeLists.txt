warptune_test(workloads SOURCES *_test.cc USES warptune_workloads warptune_base)
