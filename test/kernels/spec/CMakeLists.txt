warptune_test(spec SOURCES elements_test.cc formula_test.cc limits_test.cc spec_test.cc USES warptune_spec_files warptune_catalog)
