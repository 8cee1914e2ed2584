# One target holds the catalog and the families behind it.
set(kernels ${PROJECT_SOURCE_DIR}/kernels)
warptune_library(catalog
  SOURCES catalog.cc device_code.cc devices.cc enumerate.cc kernel_step.cc least_time.cc slices.cc space.cc
          ${kernels}/contract/groups.cc ${kernels}/contract/transposing.cc
          ${kernels}/contract/hopper/family.cc ${kernels}/contract/portable/family.cc
          ${kernels}/conv/correlation.cc ${kernels}/conv/tiles.cc ${kernels}/conv/window.cc
          ${kernels}/conv/direct/family.cc ${kernels}/conv/direct/space.cc ${kernels}/conv/grouped/family.cc
          ${kernels}/conv/gather/gather.cc
          ${kernels}/conv/hopper/family.cc ${kernels}/conv/hopper/lowering.cc ${kernels}/conv/hopper/step.cc
          ${kernels}/conv/image/family.cc ${kernels}/conv/portable/family.cc ${kernels}/conv/unfold/unfold.cc
          ${kernels}/conv/ring/family.cc ${kernels}/conv/ring/space.cc
          ${kernels}/conv/strips/family.cc ${kernels}/conv/strips/space.cc ${kernels}/conv/tile_map.cc
          ${kernels}/cublaslt/cublaslt.cc ${kernels}/cudnn/cudnn.cc
          ${kernels}/custom/plan.cc ${kernels}/custom/space.cc
          ${kernels}/device/wgmma_text.cc
          ${kernels}/elementwise/rows.cc ${kernels}/elementwise/tiles.cc ${kernels}/elementwise/walk.cc
          ${kernels}/gemm/division.cc ${kernels}/gemm/formula.cc ${kernels}/gemm/parts.cc ${kernels}/gemm/product.cc
          ${kernels}/gemm/hopper/cost.cc ${kernels}/gemm/hopper/family.cc ${kernels}/gemm/hopper/space.cc
          ${kernels}/gemm/hopper/panels.cc ${kernels}/gemm/hopper/step.cc ${kernels}/gemm/hopper/tensor_maps.cc
          ${kernels}/gemm/portable/family.cc ${kernels}/gemm/portable/space.cc ${kernels}/gemm/portable/step.cc
          ${kernels}/gemm/repack/repack.cc
          ${kernels}/modes/modes.cc
          ${kernels}/pair/chain/family.cc ${kernels}/pair/gated/family.cc ${kernels}/pair/unfused.cc
  USES warptune_spec warptune_jit)

file(GLOB_RECURSE device_headers CONFIGURE_DEPENDS ${kernels}/*.cuh ${kernels}/*/arguments.h)
warptune_embed(warptune_catalog device_headers ${device_headers} ${kernels}/device/integers.h)
