warptune_library(expr
  SOURCES cuda.cc format.cc functions.cc integer_program.cc interval.cc lexer.cc masks.cc parse.cc spelling.cc
          types.cc
  USES warptune_proto)
