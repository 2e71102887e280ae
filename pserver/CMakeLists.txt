flotilla_add_folder(pserver
  PUBLIC_HEADERS checkpoint/options.h mode.h
  SUBFOLDERS
    protocol snapshot store policy checkpoint net/address net/auth net/rpc monitoring server client
  HOT protocol snapshot store policy net/rpc server client
  LIBRARIES absl::cleanup absl::strings gRPC::grpc++ OpenSSL::SSL prometheus-cpp::pull
)
