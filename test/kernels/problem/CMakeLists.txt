warptune_test(problem
  SOURCES contract_test.cc conv_test.cc elementwise_test.cc exactness_test.cc limits_test.cc normalize_test.cc pair_test.cc
          problem_file_test.cc problem_test.cc spreadsheet_test.cc sweep_test.cc
  USES warptune_problem rapidcheck)
