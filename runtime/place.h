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

// How the matrix products of float32 programs are computed. Nothing that is stored depends on it.
enum class Precision {
  kFull,
  // Factors are rounded to bfloat16, and sums stay float32. Products too small to gain, and
  // processors that lack the instructions, keep to float32.
  kBfloat16,
};

}  // namespace flotilla
