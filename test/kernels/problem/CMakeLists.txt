warptune_test(problem
  SOURCES conv_test.cc normalize_test.cc pair_test.cc problem_file_test.cc problem_test.cc
  USES warptune_problem rapidcheck)
