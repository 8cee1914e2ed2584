add_executable(lookup_latency lookup_latency.cc)
target_link_libraries(lookup_latency PRIVATE warptune_server CLI11::CLI11)

add_executable(fingerprints fingerprints.cc)
target_link_libraries(fingerprints PRIVATE warptune_catalog CLI11::CLI11)
warptune_glue(fingerprints)

add_executable(fit_cost_model fit_cost_model.cc)
target_link_libraries(fit_cost_model PRIVATE warptune_replay warptune_search Eigen3::Eigen CLI11::CLI11)
