warptune_test(spec SOURCES *_test.cc USES warptune_spec_files warptune_catalog)
