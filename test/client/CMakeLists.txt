add_subdirectory(workloads)

warptune_test(client SOURCES client_test.cc USES warptune_client)
add_dependencies(client_test warptuned warptune-worker)
