flotilla_add_folder(pserver
  PUBLIC_HEADERS checkpoint/options.h mode.h
  SUBFOLDERS
    protocol snapshot store policy checkpoint net/address net/auth net/rpc membership monitoring
    partition replication server client
  HOT protocol snapshot store policy net/rpc partition replication server client
  LIBRARIES absl::cleanup absl::strings absl::synchronization gRPC::grpc++ OpenSSL::SSL prometheus-cpp::pull
)
