#pragma once

#include <stdexcept>
#include <string>

namespace flotilla {

enum class ErrorCode {
  kInvalidArgument,     // An argument, shape or type that cannot be used.
  kFailedPrecondition,  // A call out of order or in the wrong role.
  kConfiguration,       // A wrong option or environment variable, or a peer of another job.
  kBadData,             // A damaged file, a bad row or a malformed message.
  kIo,                  // The operating system refused.
  kOutOfMemory,
  kPeerLost,  // Another process failed, left or never came. A restart may succeed.
  kCancelled,
  kInternal,
};

// The one exception that Flotilla throws.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace flotilla
