warptune_test(server
  SOURCES access_test.cc schedule_test.cc custom_test.cc jobs_test.cc lookup_test.cc rpc_test.cc shipping_test.cc store_test.cc
          host_test.cc importing_test.cc misses_test.cc nearest_test.cc priorities_test.cc
          burst_test.cc custom_files_test.cc damage_test.cc energy_test.cc format_test.cc removal_test.cc
          audit_test.cc first_check_test.cc
  USES warptune_server)
