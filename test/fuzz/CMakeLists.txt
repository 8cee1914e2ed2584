# The last two files are taken out of their targets, so that fuzzing need not build the whole server and program.
warptune_library(fuzz_targets
  SOURCES problem_targets.cc record_targets.cc spec_targets.cc table_targets.cc
          ${PROJECT_SOURCE_DIR}/client/cli/result_table.cc ${PROJECT_SOURCE_DIR}/server/web/query.cc
  USES warptune_nearest warptune_replay warptune_space_file warptune_spec_files warptune_workloads
       nlohmann_json::nlohmann_json PkgConfig::HTTPLIB)
warptune_glue(warptune_fuzz_targets)

warptune_test(corpus SOURCES corpus_test.cc USES warptune_fuzz_targets)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzzer fuzzer.cc)
  target_link_libraries(fuzzer PRIVATE warptune_fuzz_targets -fsanitize=fuzzer)
endif()
