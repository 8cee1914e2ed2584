set(wire ${CMAKE_CURRENT_BINARY_DIR}/wire/worker.pb)
add_custom_command(OUTPUT ${wire}.cc ${wire}.h DEPENDS worker.proto VERBATIM
  COMMAND ${CMAKE_COMMAND} -E make_directory wire
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} -I ${PROJECT_SOURCE_DIR}/proto --cpp_out=wire worker.proto)
add_library(warptune_wire STATIC ${wire}.cc)
target_include_directories(warptune_wire SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/wire)
target_link_libraries(warptune_wire PUBLIC warptune_proto)
set_target_properties(warptune_wire PROPERTIES UNITY_BUILD OFF)

warptune_library(worker SOURCES channel.cc compile_pool.cc serve.cc worker_bench.cc worker_process.cc
  USES warptune_jit warptune_problem warptune_wire)

add_executable(warptune-worker main.cc)
target_link_libraries(warptune-worker PRIVATE warptune_worker warptune_measure)
