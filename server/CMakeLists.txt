warptune_messages(health rpc/health.proto)

warptune_library(nearest SOURCES nearest/lesson.cc nearest/place.cc nearest/ranking.cc USES warptune_catalog)

warptune_library(store
  SOURCES store/checksums.cc store/database.cc store/derived.cc store/disk.cc store/files.cc store/format.cc
          store/format3.cc store/jobs.cc store/kernels.cc store/lessons.cc store/misses.cc store/ready_answers.cc
          store/removal.cc store/snapshot.cc store/sqlite.cc store/store.cc store/unnamed.cc store/verdicts.cc
  USES warptune_nearest warptune_replay warptune_problem warptune_support SQLite::SQLite3 spdlog::spdlog)
target_link_libraries(warptune_store PRIVATE ZLIB::ZLIB)

warptune_library(server
  SOURCES host.cc metrics.cc ownership.cc replica.cc serve.cc service.cc shipping.cc ticker.cc
          access/caller.cc access/gate.cc access/guests.cc access/peer.cc
          jobs/board.cc jobs/compile_ahead.cc jobs/hints.cc jobs/journal.cc jobs/leftovers.cc jobs/misses.cc
          jobs/priorities.cc jobs/queue.cc jobs/schedule.cc jobs/step_run.cc jobs/task.cc
          jobs/watched_bench.cc jobs/yielding_bench.cc
          lookup/custom_kernels.cc lookup/devices.cc lookup/fallbacks.cc lookup/inventory.cc lookup/lookup.cc
          lookup/neighbourhood.cc lookup/renewal.cc lookup/results.cc lookup/show.cc lookup/waiting.cc
          lookup/custom_files.cc lookup/first_checks.cc lookup/turns.cc
          importing/checks.cc importing/importing.cc importing/library_limits.cc
          rpc/activity.cc rpc/rpc_server.cc
  USES warptune_store warptune_search warptune_worker warptune_catalog warptune_jit warptune_service warptune_health
       ${GRPC_REFLECTION} OpenSSL::Crypto)
target_link_libraries(warptune_server PRIVATE PkgConfig::PROMETHEUS)
target_compile_definitions(warptune_server PRIVATE WARPTUNE_VERSION="${PROJECT_VERSION}")

add_subdirectory(web)

add_executable(warptuned config_file.cc db_commands.cc logging.cc main.cc)
target_link_libraries(warptuned PRIVATE warptune_server warptune_web CLI11::CLI11 nlohmann_json::nlohmann_json
                      tomlplusplus::tomlplusplus)
target_compile_definitions(warptuned PRIVATE WARPTUNE_VERSION="${PROJECT_VERSION}")
add_dependencies(warptuned warptune-worker)
warptune_glue(warptuned)
