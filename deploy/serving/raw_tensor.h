// The binary form of a tensor, which both protocols have. Numbers are little-endian, and each
// element of BYTES is a uint32 length and then that many bytes.
#pragma once

#include "flotilla/deploy/serving/request.h"

namespace flotilla::serving {

// Gives the input its `count` elements, whose texts point into `bytes`.
void read_raw_elements(std::string_view bytes, size_t count, InputTensor& input);

std::string raw_bytes_of(const OutputTensor& output);

}  // namespace flotilla::serving
