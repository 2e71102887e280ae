#include "flotilla/deploy/serving/raw_tensor.h"

#include <cstring>

#include "flotilla/runtime/table/row_encoding.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla::serving {
namespace {

template <typename Stored, typename Convert>
void read_numbers(std::string_view bytes, size_t count, InputTensor& input, Convert convert) {
  if (bytes.size() != count * sizeof(Stored)) {
    refuse(Status::kBadRequest, "the input {} has {} bytes, but its shape and datatype take {}",
           quote(input.name), bytes.size(), count * sizeof(Stored));
  }
  for (size_t i = 0; i < count; ++i) {
    Stored number;
    std::memcpy(&number, &bytes[i * sizeof number], sizeof number);
    input.elements.emplace_back(convert(number));
  }
}

template <typename Stored, typename Held>
void read_numbers_as(std::string_view bytes, size_t count, InputTensor& input) {
  read_numbers<Stored>(bytes, count, input, [](Stored number) { return Held{number}; });
}

void read_texts(std::string_view bytes, size_t count, InputTensor& input) {
  while (!bytes.empty() && input.elements.size() <= count) {
    uint32_t size = 0;
    bytes.copy(reinterpret_cast<char*>(&size), sizeof size);
    if (bytes.size() < sizeof size + size)
      refuse(Status::kBadRequest, "the input {} ends within an element", quote(input.name));
    input.elements.emplace_back(bytes.substr(sizeof size, size));
    bytes.remove_prefix(sizeof size + size);
  }
  expect_element_count(input, input.elements.size(), count);
}

}  // namespace

void read_raw_elements(std::string_view bytes, size_t count, InputTensor& input) {
  input.elements.reserve(std::min(count, bytes.size()));
  switch (input.datatype) {
    case Datatype::kBool:
      return read_numbers<uint8_t>(bytes, count, input, [](uint8_t flag) {
        return std::string_view(flag != 0 ? "true" : "false");
      });
    case Datatype::kUint8:
      return read_numbers_as<uint8_t, int64_t>(bytes, count, input);
    case Datatype::kUint16:
      return read_numbers_as<uint16_t, int64_t>(bytes, count, input);
    case Datatype::kUint32:
      return read_numbers_as<uint32_t, int64_t>(bytes, count, input);
    case Datatype::kUint64:
      return read_numbers_as<uint64_t, uint64_t>(bytes, count, input);
    case Datatype::kInt8:
      return read_numbers_as<int8_t, int64_t>(bytes, count, input);
    case Datatype::kInt16:
      return read_numbers_as<int16_t, int64_t>(bytes, count, input);
    case Datatype::kInt32:
      return read_numbers_as<int32_t, int64_t>(bytes, count, input);
    case Datatype::kInt64:
      return read_numbers_as<int64_t, int64_t>(bytes, count, input);
    case Datatype::kFloat16:
      return read_numbers<uint16_t>(bytes, count, input, float16_value);
    case Datatype::kFloat32:
      return read_numbers_as<float, float>(bytes, count, input);
    case Datatype::kFloat64:
      return read_numbers_as<double, double>(bytes, count, input);
    case Datatype::kBytes:
      return read_texts(bytes, count, input);
  }
}

std::string raw_bytes_of(const OutputTensor& output) {
  std::string bytes;
  if (output.numbers.size() != 0) {
    const std::span<const std::byte> numbers = bytes_of(output.numbers);
    bytes.assign(reinterpret_cast<const char*>(numbers.data()), numbers.size());
  }
  for (const std::string& text : output.texts) {
    const auto size = static_cast<uint32_t>(text.size());
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
  }
  return bytes;
}

}  // namespace flotilla::serving
