warptune_library(measure
  SOURCES built_in_problem.cc checker.cc custom_case.cc custom_data.cc custom_problem.cc custom_tensors.cc energy.cc
          expectation.cc gpu_bench.cc gpus.cc library_offer.cc meaning.cc open_problem.cc reference.cc sources.cc
          stream_check.cc tensor_set.cc timer.cc workshop.cc
  USES warptune_catalog warptune_launch)

file(GLOB reference_headers CONFIGURE_DEPENDS device/*)
warptune_embed(warptune_measure reference_headers ${reference_headers})
