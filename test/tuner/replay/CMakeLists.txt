warptune_test(replay SOURCES replay_test.cc USES warptune_replay)
