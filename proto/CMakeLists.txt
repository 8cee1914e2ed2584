set(names data_type kernel problem launch results tuner)
list(TRANSFORM names REPLACE "(.+)" "${CMAKE_CURRENT_SOURCE_DIR}/warptune/v1/\\1.proto" OUTPUT_VARIABLE protos)
list(TRANSFORM names REPLACE "(.+)" "${CMAKE_CURRENT_BINARY_DIR}/warptune/v1/\\1.pb.cc" OUTPUT_VARIABLE messages)
list(TRANSFORM names REPLACE "(.+)" "${CMAKE_CURRENT_BINARY_DIR}/warptune/v1/\\1.pb.h" OUTPUT_VARIABLE headers)
set(service ${CMAKE_CURRENT_BINARY_DIR}/warptune/v1/tuner.grpc.pb)

add_custom_command(OUTPUT ${messages} ${headers} ${service}.cc ${service}.h DEPENDS ${protos} VERBATIM
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. ${protos}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --grpc_out=. --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}
          ${CMAKE_CURRENT_SOURCE_DIR}/warptune/v1/tuner.proto)

# The messages are apart from the service, so that few files pay for gRPC's headers.
add_library(warptune_proto STATIC ${messages})
target_include_directories(warptune_proto PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(warptune_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(warptune_proto PUBLIC protobuf::libprotobuf)

add_library(warptune_service STATIC ${service}.cc)
target_link_libraries(warptune_service PUBLIC warptune_proto PkgConfig::GRPC)
set_target_properties(warptune_proto warptune_service PROPERTIES UNITY_BUILD OFF)
# Each program holds a copy, and a bundle has a limit on its size.
target_compile_options(warptune_proto PRIVATE -Os)
