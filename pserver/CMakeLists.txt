flotilla_add_folder(pserver
  SOURCES
    client.cc
    dispatcher.cc
    handshake.cc
    listen_and_serv_op.cc
    parameter_store.cc
    policy/policies.cc
    policy/ssp_policy.cc
    policy/sync_policy.cc
    rpc/framing.cc
    rpc/link.cc
    rpc/transport.cc
    server.cc
  LIBRARIES gRPC::grpc++
)
