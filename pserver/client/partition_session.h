#pragma once

#include <deque>

#include "flotilla/pserver/membership/view.h"
#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// One term of one slice, as it talks to whichever server is one partition's primary.
//
// An answer shows that every replica has its request and all before that. The session keeps the
// later requests, and gives them to each new primary, which drops those that it has already. It
// knows no network, and is not thread-safe.
class PartitionSession {
 public:
  explicit PartitionSession(int partition) { route_.set_partition(partition); }

  // Call it with the first view before anything else, and then with each newer one.
  void follow(const proto::View& view);

  // Returns the index of the server that the requests are for.
  int primary() const { return primary_; }

  void add(Message request);

  // Returns the next request that the primary has not been sent, if there is one. A step's position
  // waits for the request after it, and travels within that, which saves the server a wake-up.
  std::optional<Message> take_unsent();
  bool has_unsent() const { return sent_ + (holds_last() ? 1 : 0) < requests_.size(); }

  // Takes an answer that the primary, or a former one, has sent. Returns whether it counts.
  bool accept(const Message& answer);

  // These tell whether the slice has reported a position in this term, and whether it has since
  // reported one with more pushes or collectives.
  bool has_resumed() const { return first_progress_.has_value(); }
  bool has_advanced() const { return has_advanced_; }

 private:
  bool holds_last() const;
  Message take_next();

  proto::Route route_;
  int primary_ = 0;
  int64_t sequence_ = 0;
  std::deque<Message> requests_;
  size_t sent_ = 0;  // How many of them the primary has been sent.
  std::optional<int64_t> first_progress_;
  bool has_advanced_ = false;
};

}  // namespace flotilla
