warptune_test(catalog
  SOURCES catalog_test.cc compile_test.cc cudnn_test.cc devices_test.cc space_test.cc
  USES warptune_catalog)
