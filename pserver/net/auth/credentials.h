// The secrets that a process needs to join a job. docs/environment.md lists their variables.
#pragma once

#include <optional>
#include <string>

namespace flotilla {

// The settings for mutual TLS. The authority, the certificate and the key are PEM text, not paths.
struct TlsFiles {
  // Returns the name that the server at `endpoint` must have in its certificate. A port in the
  // result does not count.
  std::string expected_name(const std::string& endpoint) const {
    return server_name.empty() ? endpoint : server_name;
  }

  std::string authority;
  std::string certificate;
  std::string key;
  std::string server_name;  // If it is empty, each server's certificate must name its own host.
};

// Secrets come from the environment alone, so no program, log or command line holds them.
struct Credentials {
  // Throws kConfiguration if the variables or their files cannot be used.
  static Credentials from_environment();

  // Returns whether a caller needs a secret to get in.
  bool restricts_access() const { return !token.empty() || tls; }

  std::string token = {};  // TokenCheck checks it.
  std::optional<TlsFiles> tls = {};
  bool allows_insecure = false;  // A server may listen beyond loopback with no token and no TLS.
};

// Returns 16 bytes that nobody can guess, in hexadecimal.
std::string random_secret();

}  // namespace flotilla
