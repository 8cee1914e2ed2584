find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# warptune_test(NAME SOURCES PATTERNS... USES TARGETS...): the GoogleTest program test/bin/NAME_test.
function(warptune_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;USES")
  warptune_sources(sources ${ARG_SOURCES})
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE warptune_options GTest::gmock GTest::gtest_main ${ARG_USES})
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # A program that skipped every test is listed as skipped. Any failure would be named after the last of them.
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests.\n(.  SKIPPED [^\n]*\n)+$")
endfunction()

foreach(folder core/base core/csv core/expr core/problem core/spec core/launch kernels/jit kernels/catalog client
    tuner/check tuner/search tuner/simulated tuner/strategy tuner/worker tuner/replay server deploy fuzz gpu)
  add_subdirectory(${folder})
endforeach()
