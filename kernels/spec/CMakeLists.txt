warptune_library(spec SOURCES definition.cc elements.cc formula.cc npy.cc value.cc USES warptune_problem warptune_support)

# Only clients read files.
warptune_library(spec_files SOURCES spec.cc t1_spec.cc toml_spec.cc USES warptune_spec)
target_link_libraries(warptune_spec_files PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
warptune_glue(warptune_spec_files)
