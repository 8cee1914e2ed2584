warptune_library(jit SOURCES compiler.cc compile_log.cc cubin_cache.cc local_compiler.cc
  USES warptune_support cuda_headers)
