warptune_test(server SOURCES *_test.cc USES warptune_server)
