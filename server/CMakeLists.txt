warptune_messages(health rpc/health.proto)

warptune_library(nearest SOURCES nearest/lesson.cc nearest/place.cc nearest/ranking.cc USES warptune_catalog)

warptune_library(server
  SOURCES host.cc ownership.cc serve.cc service.cc shipping.cc
          jobs/board.cc jobs/compile_ahead.cc jobs/hints.cc jobs/job_run.cc jobs/queue.cc jobs/task.cc
          importing.cc jobs/misses.cc jobs/priorities.cc lookup/neighbourhood.cc store/lessons.cc store/misses.cc
          lookup/renewal.cc store/ready_answers.cc
          lookup/custom_kernels.cc lookup/show.cc
          lookup/devices.cc lookup/fallbacks.cc lookup/inventory.cc lookup/lookup.cc lookup/results.cc lookup/waiting.cc
          rpc/activity.cc rpc/rpc_server.cc
          store/database.cc store/sqlite.cc store/store.cc
  USES warptune_replay warptune_search warptune_worker warptune_catalog warptune_jit warptune_problem warptune_support
       warptune_nearest warptune_service warptune_health ${GRPC_REFLECTION} SQLite::SQLite3 spdlog::spdlog)

add_subdirectory(web)

add_executable(warptuned main.cc)
target_link_libraries(warptuned PRIVATE warptune_server warptune_web CLI11::CLI11)
add_dependencies(warptuned warptune-worker)
