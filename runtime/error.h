#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace flotilla {

// The kind of an Error, for a caller that decides what to do next.
enum class ErrorCode {
  kInvalidArgument,     // An argument, shape or type that cannot be used.
  kFailedPrecondition,  // A call out of order or in the wrong role.
  kConfiguration,       // A wrong option or environment variable, or a peer of another job.
  kBadData,             // A damaged file, a bad row or a malformed message.
  kIo,                  // The operating system refused.
  kOutOfMemory,         // The host or a device has no room for an allocation.
  kPeerLost,            // Another process failed, left or never came. A restart may succeed.
  kCancelled,           // The caller asked for the work to stop.
  kInternal,            // A fault in Flotilla or in a library that it calls.
};

// The only type of exception that Flotilla throws. `what` gives a message for people to read.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

// Makes text from outside fit for a message, by escaping control characters and broken UTF-8.
std::string printable(std::string_view text);

// Returns the printable form of `text` in single quotes, cut short if it is long. It hides the
// password and the query of a URL.
std::string quote(std::string_view text);

}  // namespace flotilla
