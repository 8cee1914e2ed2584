warptune_test(workloads
  SOURCES cublaslt_log_test.cc cutlass_csv_test.cc miopen_commands_test.cc model_config_test.cc samples_test.cc
          size_table_test.cc tunableop_test.cc
  USES warptune_workloads warptune_support)
