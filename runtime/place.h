#pragma once

namespace flotilla {

// Where an Executor computes.
class Place {
 public:
  bool operator==(const Place&) const = default;

 protected:
  Place() = default;
};

// The calling thread of the host processor.
class CPUPlace : public Place {};

}  // namespace flotilla
