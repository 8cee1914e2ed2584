warptune_test(jit SOURCES jit_test.cc USES warptune_jit)
