warptune_test(strategy SOURCES *_test.cc USES warptune_space_file)
