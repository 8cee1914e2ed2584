warptune_library(problem
  SOURCES canonical_line.cc commas.cc contract.cc conv.cc custom.cc dtype.cc elementwise.cc encoding.cc epilogue.cc
          exactness.cc fields.cc gemm.cc json_limits.cc layout.cc normalize.cc operation.cc problem.cc problem_file.cc
          problem_list.cc read_words.cc spreadsheet.cc subproblem.cc sweep.cc words.cc
  USES warptune_expr warptune_proto)

warptune_library(filter SOURCES filter.cc USES warptune_problem)
