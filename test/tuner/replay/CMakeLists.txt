warptune_test(replay SOURCES *_test.cc USES warptune_replay)
