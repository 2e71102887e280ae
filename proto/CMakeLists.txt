set(generated_dir ${FLOTILLA_INCLUDE_DIR}/flotilla/proto)
set(schemas program.proto events.proto job.proto membership.proto model.proto rendezvous.proto
            rpc.proto schema.proto table_job.proto watch.proto)
# Paddle's format stays with the code that converts it.
set(foreign_dir ${PROJECT_SOURCE_DIR}/trainer/paddle)
set(schema_files ${schemas} ${foreign_dir}/paddle.proto)
list(APPEND schemas paddle.proto)
list(TRANSFORM schemas REPLACE "(.*)\\.proto" "${generated_dir}/\\1.pb.cc" OUTPUT_VARIABLE sources)
list(TRANSFORM schemas REPLACE "(.*)\\.proto" "${generated_dir}/\\1.pb.h" OUTPUT_VARIABLE headers)
list(TRANSFORM schemas PREPEND flotilla/proto/ OUTPUT_VARIABLE import_paths)

add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc --proto_path=flotilla/proto=${CMAKE_CURRENT_SOURCE_DIR}
          --proto_path=flotilla/proto=${foreign_dir} --cpp_out=${FLOTILLA_INCLUDE_DIR} ${import_paths}
  DEPENDS ${schema_files}
  VERBATIM)
add_custom_target(flotilla_proto_sources DEPENDS ${sources} ${headers})

add_library(flotilla_proto OBJECT ${sources})
flotilla_internal_target(flotilla_proto cold)
