// Who may join a job. docs/environment.md lists the variables.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace flotilla {

struct TlsFiles {
  std::string authority;  // These three are PEM text.
  std::string certificate;
  std::string key;
  std::string server_name;  // What servers' certificates are for, if not their hosts.
};

// Secrets come from the environment alone, so no program, log or command line holds them.
struct Credentials {
  // Throws if the variables or their files cannot be used.
  static Credentials from_environment();

  // Shows that the token is known, and reveals nothing of it. Empty if there is no token.
  std::string proof_for(std::string_view text) const;
  bool accepts(std::string_view proof, std::string_view text) const;

  bool is_guard() const { return !token.empty() || tls; }

  std::string token = {};
  std::optional<TlsFiles> tls = {};
  bool may_be_open = false;  // Beyond loopback, with neither of those.
};

// 16 bytes that nobody can guess, in hexadecimal.
std::string random_secret();

}  // namespace flotilla
