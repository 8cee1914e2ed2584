warptune_test(measure SOURCES sources_test.cc USES warptune_measure)
