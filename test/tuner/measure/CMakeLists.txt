warptune_test(measure SOURCES meaning_test.cc sources_test.cc USES warptune_measure)
