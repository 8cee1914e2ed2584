add_executable(lookup_latency lookup_latency.cc)
target_link_libraries(lookup_latency PRIVATE warptune_server CLI11::CLI11)
