add_executable(fake_worker fake_worker.cc)
set_target_properties(fake_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
target_link_libraries(fake_worker PRIVATE warptune_worker)

warptune_test(worker SOURCES compile_pool_test.cc worker_bench_test.cc USES warptune_worker)
add_dependencies(worker_test fake_worker)
