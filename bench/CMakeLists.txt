add_executable(lookup_latency lookup_latency.cc)
target_link_libraries(lookup_latency PRIVATE warptune_server CLI11::CLI11)

add_executable(fingerprints fingerprints.cc)
target_link_libraries(fingerprints PRIVATE warptune_catalog CLI11::CLI11)
warptune_glue(fingerprints)
