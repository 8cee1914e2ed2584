warptune_test(expr
  SOURCES cuda_test.cc integer_program_test.cc masks_test.cc parse_test.cc
  USES warptune_expr warptune_jit warptune_problem rapidcheck)

warptune_test(device_math SOURCES device_math_test.cc)
target_compile_options(device_math_test PRIVATE -Wno-unknown-pragmas)
