// The messages that wait on one link, in each direction. A Link owns one queue of each kind, and
// neither is thread-safe.
#pragma once

#include <deque>
#include <optional>

#include "flotilla/pserver/net/rpc/framing.h"
#include "flotilla/pserver/net/rpc/shared_memory.h"

namespace flotilla {

// Holds the frames of outgoing messages until they have been written.
class SendQueue {
 public:
  void push(Message message);
  void push_heartbeat() { frames_.emplace_back(); }

  bool is_empty() const { return frames_.empty(); }

  // The front frame stays in the queue while it is being written.
  const Frame& front() const { return frames_.front(); }
  void pop() { frames_.pop_front(); }

 private:
  std::deque<Frame> frames_;
};

// Turns incoming frames into messages, and holds those until the transport's owner takes them.
class ReceiveQueue {
 public:
  // Throws kBadData if the frame is malformed. A heartbeat adds nothing.
  void push(const Frame& frame);

  std::optional<Message> pop();
  void clear() { messages_.clear(); }

  bool is_empty() const { return messages_.empty(); }

  // The link stops reading while the queue is full, so that flow control holds the peer back.
  bool is_full() const { return messages_.size() >= kMostUnreadMessages; }

  // See MessageAssembler::trust.
  void trust() { assembler_.trust(); }
  bool is_trusting() const { return assembler_.is_trusting(); }

 private:
  static constexpr size_t kMostUnreadMessages = 4;

  MessageAssembler assembler_;
  SharedMemoryReceiver shared_memory_;
  std::deque<Message> messages_;
};

}  // namespace flotilla
