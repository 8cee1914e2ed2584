warptune_test(server
  SOURCES jobs_test.cc lookup_test.cc rpc_test.cc shipping_test.cc store_test.cc
  USES warptune_server)
