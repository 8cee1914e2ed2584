warptune_test(launch SOURCES cublaslt_api_test.cc cudnn_api_test.cc cudnn_step_test.cc launcher_test.cc USES warptune_launch)
