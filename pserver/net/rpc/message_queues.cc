#include "flotilla/pserver/net/rpc/message_queues.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

void SendQueue::push(Message message) {
  for (Frame& frame : to_frames(std::move(message))) frames_.push_back(std::move(frame));
}

void ReceiveQueue::push(const Frame& frame) {
  std::optional<Message> message;
  for (std::span<const std::byte> bytes : frame.runs) {
    while (!bytes.empty()) {
      if (message) fail(ErrorCode::kBadData, "two messages in one frame");
      message = assembler_.consume(bytes);
    }
  }
  if (!message) return;
  if (is_trusting()) shared_memory_.restore(*message);
  messages_.push_back(std::move(*message));
}

std::optional<Message> ReceiveQueue::pop() {
  if (messages_.empty()) return std::nullopt;
  Message message = std::move(messages_.front());
  messages_.pop_front();
  return message;
}

}  // namespace flotilla
