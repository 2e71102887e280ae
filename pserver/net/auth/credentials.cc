#include "flotilla/pserver/net/auth/credentials.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/os/file.h"

namespace flotilla {
namespace {

constexpr const char* kAuthorityVariable = "FLOTILLA_TLS_CA";
constexpr const char* kCertificateVariable = "FLOTILLA_TLS_CERT";
constexpr const char* kKeyVariable = "FLOTILLA_TLS_KEY";

// Call this before any other use of OpenSSL. By default OpenSSL frees its state at exit, when a
// detached thread of gRPC or of a connection probe may still be in a handshake.
void start_openssl() { OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr); }

// Returns the text of the file that a variable names. `load(path)` tries the file in OpenSSL and
// returns 1 on success. `kind` says what the file should hold, for the error message.
template <typename Load>
std::string pem_file(const char* variable, const char* kind, Load load) {
  const std::optional<std::string> path = environment(variable);
  if (!path) {
    fail(ErrorCode::kConfiguration, "{} is not set; mutual TLS needs all of {}, {} and {}",
         variable, kAuthorityVariable, kCertificateVariable, kKeyVariable);
  }
  if (access(path->c_str(), R_OK) != 0) {
    // The user may have given a key in place of its path, and a key must not reach the log.
    const bool may_be_secret =
        path->find("-----") != std::string::npos || std::string_view(variable) == kKeyVariable;
    fail(ErrorCode::kConfiguration, "{} must be the path of a readable file{}", variable,
         may_be_secret ? "" : ", and is " + quote(*path));
  }
  if (load(path->c_str()) != 1) {
    ERR_clear_error();
    fail(ErrorCode::kConfiguration, "{} is {}, which does not hold {} in the PEM format", variable,
         quote(*path), kind);
  }
  const File file(*path, O_RDONLY);
  std::string text(file.size(), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(text)));
  return text;
}

std::optional<TlsFiles> tls_files() {
  if (!environment(kAuthorityVariable) && !environment(kCertificateVariable) &&
      !environment(kKeyVariable))
    return std::nullopt;
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> owner(SSL_CTX_new(TLS_method()),
                                                                SSL_CTX_free);
  SSL_CTX* context = owner.get();
  // Without this callback, OpenSSL would ask on the terminal for an encrypted key's password.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  return TlsFiles{
      pem_file(kAuthorityVariable, "a certificate",
               [&](const char* path) { return SSL_CTX_load_verify_file(context, path); }),
      pem_file(kCertificateVariable, "a certificate",
               [&](const char* path) { return SSL_CTX_use_certificate_chain_file(context, path); }),
      pem_file(kKeyVariable, "that certificate's private key, without a password,",
               [&](const char* path) {
                 return SSL_CTX_use_PrivateKey_file(context, path, SSL_FILETYPE_PEM) == 1
                            ? SSL_CTX_check_private_key(context)
                            : 0;
               }),
      environment("FLOTILLA_TLS_SERVER_NAME").value_or("")};
}

}  // namespace

Credentials Credentials::from_environment() {
  start_openssl();
  return {std::string(trim(environment("FLOTILLA_JOB_TOKEN").value_or(""))), tls_files(),
          trim(environment("FLOTILLA_INSECURE").value_or("")) == "1"};
}

std::string random_secret() {
  start_openssl();
  std::array<unsigned char, 16> bytes = {};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    fail(ErrorCode::kInternal, "OpenSSL has no random numbers");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace flotilla
