add_subdirectory(cli/workloads)
add_subdirectory(launch)

# What the library and the program share.
warptune_library(connection
  SOURCES rpc/channel.cc rpc/connection.cc rpc/embedded_server.cc rpc/job_watch.cc rpc/json.cc
  USES warptune_proto warptune_support)
target_link_libraries(warptune_connection PRIVATE warptune_service nlohmann_json::nlohmann_json)

# libwarptune. It is never unloaded, because its threads may outlive its last handle.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map)
add_library(warptune_client SHARED library/answer_source.cc library/c_api.cc library/client.cc library/device_of.cc
  library/disk_cache.cc library/session.cc library/signature.cc)
set_target_properties(warptune_client PROPERTIES OUTPUT_NAME warptune LINK_DEPENDS ${exports})
target_include_directories(warptune_client PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/proto>")
target_link_libraries(warptune_client PRIVATE warptune_connection warptune_launch warptune_spec_files)
target_link_options(warptune_client PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs LINKER:-z,nodelete)

add_executable(warptune cli/capture.cc cli/completion.cc cli/doctor.cc cli/fleet.cc cli/python.cc
  cli/config_table.cc cli/input.cc cli/job_commands.cc cli/main.cc cli/output.cc
  cli/profile.cc cli/progress_bar.cc cli/query_commands.cc cli/report.cc cli/show.cc cli/t4.cc)
target_sources(warptune PRIVATE cli/compare.cc cli/compare_sides.cc cli/selection.cc cli/result_table.cc
  cli/database_choice.cc cli/examples.cc cli/removal_commands.cc cli/transfer_commands.cc)
target_compile_definitions(warptune PRIVATE WARPTUNE_VERSION="${PROJECT_VERSION}")
# The program only parses flags and prints, and optimizing CLI11 would be most of its build time.
target_compile_options(warptune PRIVATE -O0)
target_link_libraries(warptune PRIVATE warptune_connection warptune_launch warptune_spec_files warptune_workloads
  warptune_filter CLI11::CLI11 nlohmann_json::nlohmann_json)
