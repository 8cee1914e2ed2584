warptune_test(search SOURCES search_test.cc statistics_test.cc USES warptune_search)
