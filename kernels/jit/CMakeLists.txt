warptune_library(jit
  SOURCES compiler.cc compile_log.cc cubin_cache.cc cubin_facts.cc local_compiler.cc nvcc.cc nvrtc.cc source_tree.cc
          workarounds.cc
  USES warptune_support cuda_headers)
