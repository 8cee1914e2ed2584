warptune_test(search SOURCES *_test.cc USES warptune_search)
