warptune_library(workloads
  SOURCES architectures.cc blas.cc built_model.cc cell_numbers.cc collector.cc config_section.cc conv_columns.cc cublaslt_log.cc
          cutlass_csv.cc miopen_commands.cc model_config.cc quantization.cc sheet.cc size_table.cc table.cc text.cc
          linear_layer.cc module_patterns.cc transformer.cc tunableop.cc workload.cc
  USES warptune_problem)
target_link_libraries(warptune_workloads PRIVATE nlohmann_json::nlohmann_json)
