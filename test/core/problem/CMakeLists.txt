warptune_test(problem SOURCES *_test.cc USES warptune_problem rapidcheck)
