warptune_test(csv SOURCES *_test.cc USES warptune_csv)
