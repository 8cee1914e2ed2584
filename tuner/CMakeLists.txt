warptune_library(bench SOURCES bench/*.cc check/*.cc check/ops/*.cc timing/*.cc USES warptune_catalog warptune_launch)
warptune_embed(warptune_bench reference_headers check/device/*)

warptune_library(strategy SOURCES search/strategy/*.cc USES warptune_proto)
target_link_libraries(warptune_strategy PRIVATE Eigen3::Eigen absl::hash)
# Eigen is several times slower unless it is inlined.
target_compile_options(warptune_strategy PRIVATE -O3)

warptune_library(search SOURCES search/*.cc USES warptune_catalog warptune_strategy)

warptune_library(space_file SOURCES search/space_file/*.cc USES warptune_strategy warptune_base)
target_link_libraries(warptune_space_file PRIVATE warptune_csv nlohmann_json::nlohmann_json ZLIB::ZLIB)

warptune_library(replay SOURCES replay/*.cc USES warptune_catalog)
target_link_libraries(warptune_replay PRIVATE ZLIB::ZLIB)
warptune_embed(warptune_replay shipped_measurements replay/data/*.recording replay/data/*.winners)

warptune_messages(wire worker/worker.proto)
warptune_library(worker SOURCES worker/*.cc USES warptune_jit warptune_problem warptune_wire)

add_executable(warptune-worker worker/main/checkup.cc worker/main/main.cc)
target_link_libraries(warptune-worker PRIVATE warptune_worker warptune_bench warptune_space_file)
