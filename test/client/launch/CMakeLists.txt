warptune_test(launch SOURCES cublaslt_api_test.cc launcher_test.cc USES warptune_launch)
