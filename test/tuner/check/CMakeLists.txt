warptune_test(check SOURCES loop_nest_test.cc sources_test.cc USES warptune_bench)

warptune_test(intervals SOURCES intervals_test.cc)
target_compile_options(intervals_test PRIVATE -Wno-unknown-pragmas)
