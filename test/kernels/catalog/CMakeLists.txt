warptune_test(catalog SOURCES *_test.cc USES warptune_catalog warptune_launch)
