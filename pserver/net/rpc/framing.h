// Messages as the bytes of a stream. proto/rpc.proto gives the layout.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

inline constexpr size_t kFrameBytes = size_t{1} << 20;
inline constexpr uint64_t kMostTensorBytes = uint64_t{64} << 30;  // In one message.

// Runs of bytes that are sent together. They point into tensors, which `owner` keeps alive.
struct Frame {
  std::vector<std::span<const std::byte>> runs;
  std::shared_ptr<const void> owner;
};

std::vector<Frame> to_frames(Message message);

// Puts one stream's messages together again, however its bytes were cut.
class MessageAssembler {
 public:
  // Takes bytes from the front of `bytes`, up to the end of a message. Throws if they are
  // malformed.
  std::optional<Message> consume(std::span<const std::byte>& bytes);

  // Until then only short messages without tensors are taken, so a stranger gets no memory.
  void trust(uint64_t most_tensor_bytes = kMostTensorBytes) { allowance_ = most_tensor_bytes; }
  bool is_trusting() const { return allowance_ != 0; }

 private:
  enum class Part { kLength, kEnvelope, kTensor };

  bool begin_next_part();
  void check_sizes() const;

  Part part_ = Part::kLength;
  std::span<std::byte> missing_;  // What is left to fill of the current part.
  bool between_messages_ = true;
  uint64_t allowance_ = 0;
  uint32_t length_ = 0;
  std::string envelope_bytes_;
  Message message_;
};

}  // namespace flotilla
