warptune_library(jit SOURCES jit/*.cc USES warptune_base cuda_headers)
target_link_libraries(warptune_jit PRIVATE PkgConfig::XXHASH)

# One target holds the catalog and the families behind it.
warptune_library(catalog
  SOURCES ptx/*.cc family/*.cc epilogue/*.cc mainloop/*.cc mainloop/*/*.cc ops/*/*.cc ops/*/*/*.cc catalog/*.cc
  USES warptune_spec warptune_jit)
warptune_embed(warptune_catalog device_headers *.cuh arguments.h config.h shared_memory.h ptx/integers.h)
