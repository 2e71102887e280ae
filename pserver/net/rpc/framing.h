// Converts between messages and the bytes of a stream. proto/rpc.proto gives the layout.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

inline constexpr size_t kFrameBytes = size_t{1} << 20;

// The tensors of one message may have this many bytes in all.
inline constexpr uint64_t kMostTensorBytes = uint64_t{64} << 30;

// Runs of bytes that travel as one gRPC message. They point into memory that `owner` keeps alive.
// A frame with no bytes is a heartbeat.
struct Frame {
  std::vector<std::span<const std::byte>> runs;
  std::shared_ptr<const void> owner;
};

// Cuts a message into frames of at most kFrameBytes, without copying its tensors.
std::vector<Frame> to_frames(Message message);

// Puts one stream's messages together again, however its bytes were cut. It is not thread-safe.
class MessageAssembler {
 public:
  // Takes bytes from the front of `bytes`, up to the end of a message, and returns that message if
  // it is now whole. Throws kBadData if the bytes are malformed.
  std::optional<Message> consume(std::span<const std::byte>& bytes);

  // Allows long messages and tensors. Until this is called only short messages without tensors are
  // accepted, so that an unauthenticated peer cannot make this process allocate much memory.
  void trust(uint64_t most_tensor_bytes = kMostTensorBytes) {
    most_tensor_bytes_ = most_tensor_bytes;
  }
  bool is_trusting() const { return most_tensor_bytes_ != 0; }

 private:
  enum class Part { kLength, kEnvelope, kTensor };

  bool begin_next_part();
  void check_sizes() const;

  Part part_ = Part::kLength;
  std::span<std::byte> missing_;  // The bytes of the current part that have yet to arrive.
  bool between_messages_ = true;
  uint64_t most_tensor_bytes_ = 0;
  uint32_t length_ = 0;
  std::string envelope_bytes_;
  Message message_;
};

}  // namespace flotilla
