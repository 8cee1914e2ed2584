warptune_messages(health api/health.proto)

warptune_library(nearest SOURCES lookup/nearest/*.cc USES warptune_catalog)

warptune_library(store SOURCES store/*.cc USES warptune_problem SQLite::SQLite3 spdlog::spdlog)
target_link_libraries(warptune_store PRIVATE ZLIB::ZLIB)

warptune_library(server
  SOURCES base/*.cc devices/*.cc results/*.cc results/importing/*.cc lookup/*.cc jobs/*.cc api/*.cc api/access/*.cc
          main/ownership.cc main/replica.cc main/serve.cc
  USES warptune_store warptune_nearest warptune_replay warptune_search warptune_worker warptune_service warptune_health ${GRPC_REFLECTION})
target_link_libraries(warptune_server PRIVATE PkgConfig::PROMETHEUS absl::status)
# lookup/stamp.cc tells builds apart by it.
target_link_options(warptune_server INTERFACE LINKER:--build-id=sha1)
target_compile_definitions(warptune_server PRIVATE WARPTUNE_VERSION="${PROJECT_VERSION}")

warptune_library(web SOURCES web/*.cc USES warptune_server)
target_link_libraries(warptune_web PRIVATE warptune_csv PkgConfig::HTTPLIB OpenSSL::SSL nlohmann_json::nlohmann_json)
warptune_embed(warptune_web dashboard_files web/pages/* ${WARPTUNE_CHART_JS})

add_executable(warptuned main/config_file.cc main/db_commands.cc main/logging.cc main/main.cc)
target_link_libraries(warptuned PRIVATE warptune_server warptune_web CLI11::CLI11 nlohmann_json::nlohmann_json
                      tomlplusplus::tomlplusplus)
target_compile_definitions(warptuned PRIVATE WARPTUNE_VERSION="${PROJECT_VERSION}")
add_dependencies(warptuned warptune-worker)
target_compile_options(warptuned PRIVATE -Os)
