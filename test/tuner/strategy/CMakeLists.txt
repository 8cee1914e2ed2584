warptune_test(strategy SOURCES guided_test.cc space_file_test.cc strategy_test.cc USES warptune_space_file)
