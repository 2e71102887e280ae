#include "flotilla/pserver/net/auth/credentials.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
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

constexpr const char* kAuthority = "FLOTILLA_TLS_CA";
constexpr const char* kCertificate = "FLOTILLA_TLS_CERT";
constexpr const char* kKey = "FLOTILLA_TLS_KEY";

// It must come before any other use. By default OpenSSL frees its state at exit, when gRPC's
// detached threads may still be in a handshake.
void start_openssl() { OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr); }

// The text of the file that a variable names, once `use(path)` has returned OpenSSL's 1 for it.
template <typename Use>
std::string pem_file(const char* variable, const char* kind, Use use) {
  const std::optional<std::string> path = environment(variable);
  if (!path) {
    fail(ErrorCode::kConfiguration, "{} is not set; mutual TLS needs all of {}, {} and {}",
         variable, kAuthority, kCertificate, kKey);
  }
  if (access(path->c_str(), R_OK) != 0) {
    // A key may have been given in place of its path.
    fail(ErrorCode::kConfiguration, "{} must be the path of a readable file{}", variable,
         path->find("-----") == std::string::npos && std::string_view(variable) != kKey
             ? ", and is " + quote(*path)
             : "");
  }
  if (use(path->c_str()) != 1) {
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
  if (!environment(kAuthority) && !environment(kCertificate) && !environment(kKey))
    return std::nullopt;
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> owner(SSL_CTX_new(TLS_method()),
                                                                SSL_CTX_free);
  SSL_CTX* trial = owner.get();
  SSL_CTX_set_default_passwd_cb(trial, [](char*, int, int, void*) { return 0; });
  return TlsFiles{
      pem_file(kAuthority, "a certificate",
               [&](const char* path) { return SSL_CTX_load_verify_file(trial, path); }),
      pem_file(kCertificate, "a certificate",
               [&](const char* path) { return SSL_CTX_use_certificate_chain_file(trial, path); }),
      pem_file(kKey, "that certificate's private key, without a password,",
               [&](const char* path) {
                 return SSL_CTX_use_PrivateKey_file(trial, path, SSL_FILETYPE_PEM) == 1
                            ? SSL_CTX_check_private_key(trial)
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

std::string Credentials::proof_for(std::string_view text) const {
  if (token.empty()) return {};
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned int length = 0;
  if (HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
           &length) == nullptr)
    fail(ErrorCode::kInternal, "OpenSSL cannot compute an HMAC");
  return {digest.begin(), digest.begin() + length};
}

bool Credentials::accepts(std::string_view proof, std::string_view text) const {
  const std::string expected = proof_for(text);
  return proof.size() == expected.size() &&
         CRYPTO_memcmp(proof.data(), expected.data(), expected.size()) == 0;
}

std::string random_secret() {
  start_openssl();
  std::array<unsigned char, 16> bytes = {};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    fail(ErrorCode::kInternal, "OpenSSL has no random numbers");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace flotilla
