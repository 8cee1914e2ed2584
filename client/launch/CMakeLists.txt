warptune_library(launch
  SOURCES argument_block.cc plugin_step.cc cublaslt_step.cc cudnn_choices.cc cudnn_graph.cc cudnn_library.cc cudnn_step.cc
          driver.cc kernel_step.cc launcher.cc overlap.cc placement.cc preload.cc shared_memory.cc stream_order.cc workspace.cc
  USES warptune_problem warptune_support cuda_headers)
