# What the library and the program share.
warptune_library(connection SOURCES rpc/*.cc USES warptune_proto warptune_base)
target_link_libraries(warptune_connection PRIVATE warptune_service nlohmann_json::nlohmann_json)

# libwarptune. It is never unloaded, because its threads may outlive its last handle.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map)
warptune_sources(sources library/*.cc)
add_library(warptune_client SHARED ${sources})
set_target_properties(warptune_client PROPERTIES OUTPUT_NAME warptune LINK_DEPENDS ${exports})
target_include_directories(warptune_client PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/proto>")
target_link_libraries(warptune_client PRIVATE warptune_connection warptune_launch warptune_spec_files)
target_link_options(warptune_client PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs LINKER:-z,nodelete)

warptune_library(workloads SOURCES cli/workloads/*.cc USES warptune_problem warptune_csv)
target_link_libraries(warptune_workloads PRIVATE nlohmann_json::nlohmann_json)

warptune_sources(sources cli/*.cc cli/commands/*.cc cli/standalone/*.cc)
add_executable(warptune ${sources})
target_compile_definitions(warptune PRIVATE WARPTUNE_VERSION="${PROJECT_VERSION}")
# The program only parses flags and prints, so its size matters more than its speed.
target_compile_options(warptune PRIVATE -Os)
target_link_libraries(warptune PRIVATE warptune_connection warptune_launch warptune_spec_files warptune_workloads
  CLI11::CLI11 nlohmann_json::nlohmann_json)
