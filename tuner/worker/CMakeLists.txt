warptune_messages(wire worker.proto)

warptune_library(worker SOURCES channel.cc compile_pool.cc serve.cc worker_bench.cc worker_process.cc
  USES warptune_jit warptune_problem warptune_wire)

add_executable(warptune-worker checkup.cc main.cc)
target_link_libraries(warptune-worker PRIVATE warptune_worker warptune_measure warptune_space_file)
