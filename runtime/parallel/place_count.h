#pragma once

#include "flotilla/runtime/base/environment.h"

namespace flotilla {

inline constexpr int kMostPlaces = 1024;

// Returns the number of places, where 0 asks for the environment's.
inline int place_count(int asked) {
  if (asked != 0) return whole_number_within("num_places", std::to_string(asked), 1, kMostPlaces);
  return whole_number_within("CPU_NUM", environment("CPU_NUM").value_or("1"), 1, kMostPlaces);
}

}  // namespace flotilla
