extern "C" __attribute__((visibility("default"))) int fake_version() { return 13; }
