warptune_library(replay
  SOURCES archive.cc recording_reader.cc recording_writer.cc replay_bench.cc
  USES warptune_catalog warptune_problem warptune_proto)

file(GLOB measurements CONFIGURE_DEPENDS data/*.recording data/*.winners)
warptune_embed(warptune_replay shipped_measurements ${measurements})
