// The sum_slices op, which no layer appends: fuse_slot_sums puts it in the place of many small ops.
//
// Its inputs X are matrices with equal numbers of rows. Out has several sums side by side, each of
// the attribute "width". Each sum adds up its terms in order, and a term is made from a slice of
// that many columns of one input.
#pragma once

#include <cstdint>

namespace flotilla {

enum class SliceTerm : int64_t {
  kPlain,           // The slice x.
  kSquare,          // x * x.
  kSquareGradient,  // 2 * x * d, where d is the whole of another input.
};

// Each of these attributes has an entry for every term.
inline constexpr const char* kTermKinds = "kinds";
inline constexpr const char* kTermSources = "sources";  // The position of x among the inputs.
inline constexpr const char* kTermColumns = "columns";  // The first column of x.
inline constexpr const char* kTermFactors =
    "factors";  // The position of d, or of x if it has none.

// This attribute says, for each sum, how many terms it and the sums before it have.
inline constexpr const char* kSumEnds = "ends";

}  // namespace flotilla
