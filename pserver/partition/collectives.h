#pragma once

#include <map>
#include <optional>
#include <vector>

#include "flotilla/pserver/protocol/message.h"
#include "flotilla/runtime/table/table_sweep.h"

namespace flotilla {

// Gathers the trainers' arrivals at one collective after another. A trainer that has left out the
// unnumbered ones waits in the next numbered one, and the others finish them without it.
class Collectives {
 public:
  // With `remembers`, a trainer that has rejoined can go through some earlier collectives again.
  Collectives(int trainer_count, bool remembers)
      : remembers_(remembers), current_{std::vector<Message>(trainer_count)} {}

  // Returns whether the request's collective uses up its number, as all but one kind do.
  static bool is_numbered(const Message& request);

  int64_t number() const { return number_; }
  bool is_gathering() const;
  bool is_waiting(int rank) const;

  // Throws if the request is not for the collective that the others are in.
  void join(int rank, Message request);
  void withdraw(int rank) { current_.arrivals[rank] = {}; }

  // Returns the sweep that the current collective asks for, if any.
  std::optional<TableSweep> sweep() const;

  // Ends the current collective. Returns an answer for each rank, which is empty for a trainer
  // that has not arrived, or that waits on.
  std::vector<Message> release(int64_t clock);

  // Returns the answer that an earlier collective gave. Throws kPeerLost if it is forgotten.
  Message repeat(int rank, const Message& request) const;

  // These write and read the collectives' part of a DispatcherState message.
  void save(Message& state) const;
  void restore(const Message& state);

 private:
  struct Round {
    Message answer_for(int rank) const;
    void save(int64_t number, proto::DispatcherState::Round& saved,
              std::vector<Tensor>& payload) const;

    std::vector<Message> arrivals;  // The index is the rank.
    int64_t clock = 0;
    size_t bytes = 0;
  };

  const Message* first_arrival(bool numbered) const;
  void remember(int64_t number, Round round);
  Round restored(const proto::DispatcherState::Round& saved, const Message& state) const;

  bool remembers_;
  int64_t number_ = 0;
  Round current_;
  std::map<int64_t, Round> past_;
  size_t past_bytes_ = 0;
};

}  // namespace flotilla
