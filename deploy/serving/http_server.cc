#include "flotilla/deploy/serving/http_server.h"

#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "flotilla/deploy/serving/http_routes.h"
#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla::serving {
namespace {

constexpr unsigned kMostConnections = 1024;
constexpr unsigned kIdleSeconds = 120;
constexpr size_t kConnectionBufferBytes = 128 << 10;  // The headers must fit in it.
constexpr int64_t kMostHeldBytes = 512
                                   << 20;  // For all bodies together, besides one of the largest.

std::optional<std::string_view> header_of(MHD_Connection* connection, const char* name) {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value != nullptr ? std::optional(trim(value)) : std::nullopt;
}

// The system's usual limit leaves no room for so many connections.
void allow_many_descriptors() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

class HttpServer::Daemon {
 public:
  Daemon(InferenceService& service, const Address& address, const std::optional<TlsFiles>& tls)
      : service_(service), needs_certificates_(tls.has_value()) {
    allow_many_descriptors();
    const int port = service.options().port;
    sockaddr_storage socket_address = address.with_port(port);
    std::vector<MHD_OptionItem> items = {
        {MHD_OPTION_SOCK_ADDR, 0, &socket_address},
        {MHD_OPTION_CONNECTION_LIMIT, kMostConnections, nullptr},
        {MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, nullptr},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBufferBytes, nullptr}};
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    if (address.is_ipv6()) flags |= MHD_USE_DUAL_STACK;
    if (tls) {
      flags |= MHD_USE_TLS;
      tls_ = *tls;
      items.insert(items.end(), {{MHD_OPTION_HTTPS_MEM_KEY, 0, tls_.key.data()},
                                 {MHD_OPTION_HTTPS_MEM_CERT, 0, tls_.certificate.data()},
                                 {MHD_OPTION_HTTPS_MEM_TRUST, 0, tls_.authority.data()},
                                 {MHD_OPTION_HTTPS_PRIORITIES, 0, tls_versions_.data()}});
    }
    items.push_back({MHD_OPTION_END, 0, nullptr});
    daemon_ = MHD_start_daemon(flags, port, nullptr, nullptr, on_request, this, MHD_OPTION_ARRAY,
                               items.data(), MHD_OPTION_NOTIFY_COMPLETED, on_completed, this,
                               MHD_OPTION_NOTIFY_CONNECTION, on_connection, this, MHD_OPTION_END);
    if (daemon_ == nullptr)
      fail(ErrorCode::kIo, "cannot listen on {}", endpoint_at(address.text(), port));
  }
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;

  ~Daemon() {
    MHD_stop_daemon(daemon_);
    if (listening_socket_ != MHD_INVALID_SOCKET) close(listening_socket_);
  }

  int port() const { return MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_BIND_PORT)->port; }
  int in_flight() const { return in_flight_; }

  // The library may still poll the socket, so it is only shut down here.
  void stop_listening() {
    listening_socket_ = MHD_quiesce_daemon(daemon_);
    shutdown(listening_socket_, SHUT_RDWR);
  }

 private:
  // One request, from its headers until its reply has been sent.
  struct Exchange {
    Route route;
    HttpBody body = {};
    uint64_t received_bytes = 0;
    int64_t held_bytes = 0;
    std::optional<Refusal> refusal = {};  // Once it is set, the rest of the body is dropped.
  };

  struct Peer {
    bool has_certificate = false;
  };

  static void on_connection(void* /*self*/, MHD_Connection* /*connection*/, void** context,
                            MHD_ConnectionNotificationCode event) {
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
      *context = new Peer;
    } else {
      delete static_cast<Peer*>(*context);
    }
  }

  // The library calls this with the headers, then with each piece of the body, and then once more.
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* piece,
                               size_t* piece_size, void** context) try {
    auto& daemon = *static_cast<Daemon*>(self);
    if (*context == nullptr) {
      auto* exchange = new Exchange{Route(method, path)};
      *context = exchange;
      ++daemon.in_flight_;
      return daemon.begin(connection, *exchange);
    }
    auto& exchange = *static_cast<Exchange*>(*context);
    if (*piece_size == 0) return daemon.reply(connection, exchange);
    return daemon.take({piece, std::exchange(*piece_size, 0)}, exchange);
  } catch (const std::exception& error) {
    log(LogLevel::kWarning, "a connection was dropped: {}", error.what());
    return MHD_NO;
  }

  static void on_completed(void* self, MHD_Connection* /*connection*/, void** context,
                           MHD_RequestTerminationCode /*reason*/) {
    const std::unique_ptr<Exchange> exchange(
        static_cast<Exchange*>(std::exchange(*context, nullptr)));
    if (!exchange) return;
    auto& daemon = *static_cast<Daemon*>(self);
    daemon.held_bytes_ -= exchange->held_bytes;
    --daemon.in_flight_;
  }

  // Many clients read no reply until they have sent their whole body. So a body is let in and
  // dropped, unless the client waits for a go-ahead or the body is far too large.
  MHD_Result begin(MHD_Connection* connection, Exchange& exchange) {
    const uint64_t length =
        parse_number<uint64_t>(header_of(connection, "Content-Length").value_or("")).value_or(0);
    try {
      if (!exchange.route.is_open_to_all()) authorize(connection);
      expect_within_limit(length);
    } catch (const Refusal& refusal) {
      exchange.refusal = refusal;
      if (header_of(connection, "Expect") || is_far_too_large(length))
        return reply(connection, exchange);
    }
    return MHD_YES;
  }

  void authorize(MHD_Connection* connection) const {
    Peer& peer = *static_cast<Peer*>(
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
    if (needs_certificates_ && !peer.has_certificate) {
      auto* session = static_cast<gnutls_session_t>(
          MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
      unsigned faults = 0;
      if (gnutls_certificate_verify_peers2(session, &faults) != GNUTLS_E_SUCCESS || faults != 0)
        refuse(Status::kUnauthenticated,
               "give a certificate that the server's authority has signed");
      peer.has_certificate = true;
    }
    service_.authorize(header_of(connection, "Authorization").value_or(""));
  }

  void expect_within_limit(uint64_t bytes) const {
    if (std::cmp_less_equal(bytes, service_.limits().bytes)) return;
    refuse(Status::kTooLarge, "the request is larger than the limit of {} bytes",
           service_.limits().bytes);
  }

  bool is_far_too_large(uint64_t bytes) const {
    constexpr int64_t kMostDropped = 64 << 20;
    return std::cmp_greater(bytes, service_.limits().bytes + kMostDropped);
  }

  MHD_Result take(std::string_view piece, Exchange& exchange) {
    exchange.received_bytes += piece.size();
    if (exchange.refusal || !exchange.route.is_inference())
      return is_far_too_large(exchange.received_bytes) ? MHD_NO : MHD_YES;
    try {
      expect_within_limit(exchange.received_bytes);
      hold(std::ssize(piece), exchange);
      exchange.body.bytes += piece;
    } catch (const Refusal& refusal) {
      exchange.refusal = refusal;
      held_bytes_ -= std::exchange(exchange.held_bytes, 0);
      std::string().swap(exchange.body.bytes);
    }
    return MHD_YES;
  }

  void hold(int64_t bytes, Exchange& exchange) {
    exchange.held_bytes += bytes;
    const int64_t held = held_bytes_ += bytes;
    if (held > kMostHeldBytes + service_.limits().bytes)
      refuse(Status::kUnavailable, "the server is overloaded with large requests");
  }

  HttpResponse answer(MHD_Connection* connection, Exchange& exchange) try {
    if (exchange.refusal) return response_for(*exchange.refusal);
    HttpBody& body = exchange.body;
    const std::string_view encoding =
        header_of(connection, "Content-Encoding").value_or("identity");
    if (exchange.route.is_inference() && encoding != "identity") {
      body.bytes = decoded_body(encoding, body.bytes, service_.limits().bytes);
      hold(std::ssize(body.bytes), exchange);
    }
    if (const std::optional<std::string_view> length = header_of(connection, kJsonLengthHeader)) {
      body.json_length = parse_number<size_t>(*length);
      if (!body.json_length) refuse(Status::kBadRequest, "{} is not a number", kJsonLengthHeader);
    }
    return exchange.route.answer(service_, body);
  } catch (const std::exception& error) {
    return response_for(Refusal::of(error));
  }

  MHD_Result reply(MHD_Connection* connection, Exchange& exchange) {
    const auto start = std::chrono::steady_clock::now();
    HttpResponse answered = answer(connection, exchange);
    if (exchange.route.is_inference())
      service_.metrics().note_request("http", answered.status,
                                      std::chrono::steady_clock::now() - start);
    const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
        MHD_create_response_from_buffer(answered.body.bytes.size(), answered.body.bytes.data(),
                                        MHD_RESPMEM_MUST_COPY),
        MHD_destroy_response);
    if (!response) return MHD_NO;
    const auto add_header = [&](const char* name, const std::string& value) {
      MHD_add_response_header(response.get(), name, value.c_str());
    };
    add_header("Content-Type", answered.content_type);
    add_header("X-Content-Type-Options", "nosniff");
    if (answered.body.json_length)
      add_header(kJsonLengthHeader, std::to_string(*answered.body.json_length));
    if (answered.status == Status::kUnauthenticated) add_header("WWW-Authenticate", "Bearer");
    if (answered.status == Status::kUnavailable) add_header("Retry-After", "1");
    if (service_.is_stopping()) add_header("Connection", "close");
    return MHD_queue_response(connection, static_cast<unsigned>(answered.status), response.get());
  }

  InferenceService& service_;
  bool needs_certificates_;
  TlsFiles tls_;
  std::string tls_versions_ = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";
  std::atomic<int> in_flight_ = 0;
  std::atomic<int64_t> held_bytes_ = 0;
  MHD_socket listening_socket_ = MHD_INVALID_SOCKET;
  MHD_Daemon* daemon_ = nullptr;
};

HttpServer::HttpServer(InferenceService& service, const Address& address,
                       const std::optional<TlsFiles>& tls)
    : daemon_(std::make_unique<Daemon>(service, address, tls)) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return daemon_->port(); }

void HttpServer::stop_listening() { daemon_->stop_listening(); }

// A request that has been sent may not have been read yet, so the server must stay idle for a
// moment.
void HttpServer::finish(std::chrono::system_clock::time_point deadline) {
  constexpr std::chrono::milliseconds kPeriod{10};
  constexpr int kIdlePeriods = 10;
  for (int idle = 0; idle < kIdlePeriods && std::chrono::system_clock::now() < deadline;) {
    std::this_thread::sleep_for(kPeriod);
    idle = daemon_->in_flight() == 0 ? idle + 1 : 0;
  }
  if (const int left = daemon_->in_flight(); left != 0)
    log(LogLevel::kWarning, "{} requests were not finished within --grace", left);
}

}  // namespace flotilla::serving
