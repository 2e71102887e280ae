flotilla_add_folder(deploy
  SUBFOLDERS launcher serving cli python
  EXCLUDE "/cli/(main|serve_command)\\.cc$|/deploy/(python|serving)/[^/]*$"
  LIBRARIES absl::cleanup absl::strings CLI11::CLI11 tomlplusplus::tomlplusplus
)

# Serving is a library of its own, so that the Python module does without it.
set(generated ${FLOTILLA_INCLUDE_DIR}/flotilla/generated)
set(protocol_sources ${generated}/inference.pb.cc ${generated}/inference.grpc.pb.cc)
add_custom_command(
  OUTPUT ${protocol_sources}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR}/serving --cpp_out=${generated}
          --grpc_out=${generated} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
          inference.proto
  DEPENDS serving/inference.proto
  VERBATIM)
add_custom_target(flotilla_protocol_sources DEPENDS ${protocol_sources})

file(GLOB serving_sources CONFIGURE_DEPENDS serving/*.cc)
add_library(flotilla_serving STATIC ${serving_sources} ${protocol_sources})
flotilla_internal_target(flotilla_serving hot)
add_dependencies(flotilla_serving flotilla_protocol_sources)
flotilla_compile_together(flotilla_serving serving ${serving_sources})
target_link_libraries(flotilla_serving PRIVATE flotilla_static absl::cleanup absl::strings gRPC::grpc++
                      OpenSSL::Crypto PkgConfig::microhttpd prometheus-cpp::core simdjson::simdjson
                      ZLIB::ZLIB)

add_executable(flotilla_command cli/main.cc cli/serve_command.cc)
flotilla_internal_target(flotilla_command cold)
flotilla_compile_together(flotilla_command command cli/main.cc cli/serve_command.cc)
set_target_properties(flotilla_command PROPERTIES OUTPUT_NAME flotilla)
target_compile_definitions(flotilla_command PRIVATE FLOTILLA_VERSION="${PROJECT_VERSION}")
target_link_libraries(flotilla_command PRIVATE flotilla_deploy flotilla_serving flotilla_static)

if(FLOTILLA_BUILD_PYTHON)
  add_subdirectory(python)
endif()
