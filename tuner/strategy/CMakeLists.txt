warptune_library(strategy
  SOURCES domain.cc guided.cc history.cc model.cc moves.cc shortlist.cc strategy.cc traits.cc
  USES warptune_proto)
target_link_libraries(warptune_strategy PRIVATE Eigen3::Eigen)
# Eigen is several times slower unless it is inlined.
target_compile_options(warptune_strategy PRIVATE -O3)

warptune_library(space_file SOURCES csv.cc space_file.cc space_file_command.cc USES warptune_strategy)
target_link_libraries(warptune_space_file PRIVATE warptune_problem warptune_support nlohmann_json::nlohmann_json ZLIB::ZLIB)
