warptune_test(server
  SOURCES custom_test.cc jobs_test.cc lookup_test.cc rpc_test.cc shipping_test.cc store_test.cc
  USES warptune_server)
