// Carries the tensors of large messages between two processes of one machine, in memory that they
// share. The sender copies them in once and the receiver uses them where they lie, whereas a stream
// copies them three times. The message itself still travels on the stream, and so keeps its order.
//
// Each direction of a link has an arena, which its sender makes and offers in an envelope. Only a
// process of the same user, machine and process namespace can open it. If the receiver cannot, or
// the arena has no room, tensors go on the stream. Neither class is thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// If this variable is 0, a process offers no shared memory and accepts none.
inline constexpr const char* kSharedMemoryVariable = "FLOTILLA_SHARED_MEMORY";

struct SharedArena;

class SharedMemorySender {
 public:
  // Moves the message's tensors into the arena, if that is possible and pays. The first message
  // for which it would pay gets the offer instead. The peer must be authenticated.
  void place(Message& message);

  // Call it for each message from the peer. An offer that stays unanswered is withdrawn.
  void note_message_from_peer();

 private:
  // A run of the arena that holds one message at a time.
  struct Slot {
    size_t offset;
    size_t bytes;
  };

  void offer(proto::Envelope& envelope);
  std::optional<size_t> take_slot(size_t bytes);

  bool has_offered_ = false;
  int messages_since_offer_ = 0;
  std::shared_ptr<const int> descriptor_;  // It stays open for as long as the offer stands.
  std::shared_ptr<SharedArena> arena_;
  std::vector<Slot> slots_;
};

class SharedMemoryReceiver {
 public:
  // Accepts an offer that the message has, and gives the message its tensors if they are in the
  // arena. Their slot is free again when the last of them is dropped, on any thread. The peer must
  // be authenticated. Throws kBadData if the message is malformed.
  void restore(Message& message);

 private:
  std::shared_ptr<SharedArena> arena_;
};

}  // namespace flotilla
