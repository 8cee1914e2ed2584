warptune_test(check SOURCES expert_data_test.cc loop_nest_test.cc quartile_test.cc sources_test.cc USES warptune_bench)

warptune_test(intervals SOURCES intervals_test.cc)
target_compile_options(intervals_test PRIVATE -Wno-unknown-pragmas)
