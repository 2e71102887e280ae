#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// Remembers the rows that one trainer read a step early, so that its next Read need carry only
// those that have changed. They are read again and compared, so the trainer ends with the bits of a
// plain Read, whether an update, an eviction or an assignment came between.
class EarlyRows {
 public:
  using Reader = std::function<Message(const Message& request)>;

  // Answers any Read, with the help of `read`, which knows only plain ones.
  Message answer(const Message& request, const Reader& read);

 private:
  Message corrections(const Message& request, const Reader& read);

  std::optional<Message> request_;
  std::vector<Tensor> rows_;  // One for each of that request's look-ups.
};

}  // namespace flotilla
