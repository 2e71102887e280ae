#include "flotilla/pserver/net/auth/connection_probe.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <memory>
#include <string_view>
#include <thread>

#include "flotilla/pserver/net/address/endpoint.h"

namespace flotilla {
namespace {

// The probe waits this long to connect, and for each read and write.
constexpr timeval kProbeTimeout = {3, 0};

// An HTTP/2 client opens with this text and an empty SETTINGS frame. A server answers with a frame.
constexpr std::string_view kHttp2Preface{"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", 33};
constexpr int kHttp2FrameHeaderBytes = 9;

// gRPC requires the TLS handshake to select HTTP/2. The first byte is the length of the name.
constexpr std::array<unsigned char, 3> kHttp2Alpn = {2, 'h', '2'};

template <typename T>
using OpenSslPointer = std::unique_ptr<T, void (*)(T*)>;

// What one address did. If neither field is set, the probe learned nothing about it.
struct ProbeOutcome {
  bool has_answered = false;
  std::optional<Rejection> rejection = {};
};

OpenSslPointer<BIO> pem_reader(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free_all};
}

std::vector<OpenSslPointer<X509>> certificates_in(const std::string& pem) {
  const OpenSslPointer<BIO> reader = pem_reader(pem);
  std::vector<OpenSslPointer<X509>> certificates;
  while (X509* certificate = PEM_read_bio_X509_AUX(reader.get(), nullptr, nullptr, nullptr))
    certificates.emplace_back(certificate, X509_free);
  return certificates;
}

// Returns null if OpenSSL cannot use the files.
OpenSslPointer<SSL_CTX> tls_client_context(const TlsFiles& tls) {
  OpenSslPointer<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  const std::vector<OpenSslPointer<X509>> chain = certificates_in(tls.certificate);
  const OpenSslPointer<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(pem_reader(tls.key).get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  if (!context || chain.empty() || !key ||
      SSL_CTX_use_certificate(context.get(), chain.front().get()) != 1 ||
      SSL_CTX_use_PrivateKey(context.get(), key.get()) != 1)
    return {nullptr, SSL_CTX_free};
  for (size_t i = 1; i < chain.size(); ++i) SSL_CTX_add1_chain_cert(context.get(), chain[i].get());
  for (const OpenSslPointer<X509>& authority : certificates_in(tls.authority))
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), authority.get());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_alpn_protos(context.get(), kHttp2Alpn.data(), kHttp2Alpn.size());
  return context;
}

// Reduces a name to what a certificate would hold: no port, brackets, IPv6 zone or final dot.
std::string certificate_host(const std::string& name) {
  std::string host = is_endpoint(name) ? host_of(name) : without_brackets(name);
  if (const size_t zone = host.find('%'); zone != std::string::npos) host.resize(zone);
  if (host.ends_with('.')) host.pop_back();
  return host;
}

bool is_ip_address(const std::string& host) {
  return OpenSslPointer<ASN1_OCTET_STRING>(a2i_IPADDRESS(host.c_str()), ASN1_OCTET_STRING_free) !=
         nullptr;
}

// As in gRPC, the common name counts only in a certificate that has no alternative names.
bool is_certificate_for(X509* certificate, const std::string& host) {
  if (is_ip_address(host)) return X509_check_ip_asc(certificate, host.c_str(), 0) == 1;
  unsigned int flags = X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS;
  if (X509_get_ext_by_NID(certificate, NID_subject_alt_name, -1) >= 0)
    flags |= X509_CHECK_FLAG_NEVER_CHECK_SUBJECT;
  return X509_check_host(certificate, host.data(), host.size(), flags, nullptr) == 1;
}

// Returns null if the address cannot be reached.
OpenSslPointer<BIO> open_tcp_connection(const Address& address, int port) {
  const sockaddr_storage peer = address.with_port(port);
  const int descriptor = socket(peer.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return {nullptr, BIO_free_all};
  OpenSslPointer<BIO> connection(BIO_new_socket(descriptor, BIO_CLOSE), BIO_free_all);
  if (!connection) {
    close(descriptor);
    return connection;
  }
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(descriptor, SOL_SOCKET, option, &kProbeTimeout, sizeof kProbeTimeout);
  if (connect(descriptor, reinterpret_cast<const sockaddr*>(&peer), sizeof peer) != 0)
    connection.reset();
  return connection;
}

// Interprets an operation that failed. OpenSSL asks for a retry if the socket only timed out, and a
// peer that is slow or suspended has rejected nothing.
ProbeOutcome outcome_of_failure(BIO* connection, Rejection rejection) {
  if (BIO_should_retry(connection)) return {};
  return {.rejection = rejection};
}

// Opens HTTP/2, and reads as many bytes as a frame's header has. A TLS alert is shorter than that.
ProbeOutcome probe_http2(BIO* connection, Rejection if_dropped) {
  if (BIO_write(connection, kHttp2Preface.data(), static_cast<int>(kHttp2Preface.size())) <= 0)
    return outcome_of_failure(connection, if_dropped);
  std::array<char, kHttp2FrameHeaderBytes> header = {};
  for (int missing = kHttp2FrameHeaderBytes; missing > 0;) {
    const int count = BIO_read(connection, header.data(), missing);
    if (count <= 0) return outcome_of_failure(connection, if_dropped);
    missing -= count;
  }
  return {.has_answered = true};
}

ProbeOutcome probe_tls(OpenSslPointer<BIO> tcp, const TlsFiles& tls, const std::string& endpoint) {
  const OpenSslPointer<SSL_CTX> context = tls_client_context(tls);
  if (!context) return {};
  const OpenSslPointer<BIO> connection(BIO_new_ssl(context.get(), /*client=*/1), BIO_free_all);
  if (!connection) return {};
  BIO_push(connection.get(), tcp.release());
  SSL* session = nullptr;
  BIO_get_ssl(connection.get(), &session);
  const std::string host = certificate_host(tls.expected_name(endpoint));
  if (!is_ip_address(host)) SSL_set_tlsext_host_name(session, host.c_str());

  if (BIO_do_handshake(connection.get()) != 1)
    return outcome_of_failure(connection.get(), Rejection::kTlsHandshakeFailed);
  X509* certificate = SSL_get0_peer_certificate(session);
  if (certificate == nullptr || !is_certificate_for(certificate, host))
    return {.rejection = Rejection::kCertificateForAnotherHost};
  // In TLS 1.3 the server judges the client's certificate after the client's handshake has ended.
  return probe_http2(connection.get(), Rejection::kDroppedAfterTlsHandshake);
}

std::optional<Rejection> probe_addresses(const std::vector<Address>& addresses,
                                         const std::string& endpoint,
                                         const std::optional<TlsFiles>& tls) {
  std::optional<Rejection> rejection;
  for (const Address& address : addresses) {
    OpenSslPointer<BIO> tcp = open_tcp_connection(address, port_of(endpoint));
    if (!tcp) continue;
    const ProbeOutcome outcome = tls ? probe_tls(std::move(tcp), *tls, endpoint)
                                     : probe_http2(tcp.get(), Rejection::kDroppedWithoutTls);
    if (outcome.has_answered) return std::nullopt;
    if (outcome.rejection) rejection = outcome.rejection;
  }
  return rejection;
}

// OpenSSL's write to a dropped connection raises SIGPIPE, which would end the process. A signal
// that is blocked on this thread is discarded when the thread ends.
void block_signals_on_this_thread() {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

std::string describe_rejection(Rejection rejection) {
  switch (rejection) {
    case Rejection::kTlsHandshakeFailed:
      return "failed the TLS handshake: its certificate is not trusted by FLOTILLA_TLS_CA or has "
             "expired, or it does not use TLS";
    case Rejection::kCertificateForAnotherHost:
      return "has a certificate that is not for that host; see FLOTILLA_TLS_SERVER_NAME";
    case Rejection::kDroppedAfterTlsHandshake:
      return "dropped the TLS connection: it does not trust the certificate in FLOTILLA_TLS_CERT, "
             "or that has expired";
    case Rejection::kDroppedWithoutTls:
      return "dropped the connection: if it uses TLS, this process needs a certificate too";
  }
  return {};
}

std::future<std::optional<Rejection>> start_connection_probe(std::vector<Address> addresses,
                                                             std::string endpoint,
                                                             std::optional<TlsFiles> tls) {
  std::packaged_task<std::optional<Rejection>()> task(
      [addresses = std::move(addresses), endpoint = std::move(endpoint), tls = std::move(tls)] {
        block_signals_on_this_thread();
        return probe_addresses(addresses, endpoint, tls);
      });
  std::future<std::optional<Rejection>> result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

}  // namespace flotilla
