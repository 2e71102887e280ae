#include "flotilla/pserver/net/rpc/framing.h"

#include <algorithm>
#include <bit>

#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/runtime/tensor/tensor_proto.h"

namespace flotilla {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kLongestEnvelope = 16 << 20;
constexpr uint32_t kLongestUntrustedEnvelope = 16 << 10;
constexpr int kMostTensors = 1 << 18;

// The memory that a message's frames point into.
struct Outgoing {
  uint32_t length = 0;
  std::string envelope;
  std::vector<Tensor> tensors;
};

}  // namespace

std::vector<Frame> to_frames(Message message) {
  message.envelope.clear_tensors();
  for (const Tensor& tensor : message.tensors) {
    write_tensor_desc(tensor.dtype(), tensor.shape(), *message.envelope.add_tensors());
  }
  const auto owner = std::make_shared<Outgoing>();
  owner->envelope = message.envelope.SerializeAsString();
  owner->length = static_cast<uint32_t>(owner->envelope.size());
  owner->tensors = std::move(message.tensors);

  std::vector<Frame> frames;
  size_t room = 0;
  const auto append = [&](std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      if (room == 0) {
        frames.push_back({{}, owner});
        room = kFrameBytes;
      }
      const size_t taken = std::min(room, bytes.size());
      frames.back().runs.push_back(bytes.first(taken));
      bytes = bytes.subspan(taken);
      room -= taken;
    }
  };
  append(std::as_bytes(std::span(&owner->length, 1)));
  append(std::as_bytes(std::span(owner->envelope)));
  for (const Tensor& tensor : owner->tensors) append(bytes_of(tensor));
  return frames;
}

std::optional<Message> MessageAssembler::consume(std::span<const std::byte>& bytes) {
  if (std::exchange(between_messages_, false)) {
    part_ = Part::kLength;
    missing_ = std::as_writable_bytes(std::span(&length_, 1));
  }
  do {
    const size_t taken = std::min(missing_.size(), bytes.size());
    std::copy_n(bytes.begin(), taken, missing_.begin());
    bytes = bytes.subspan(taken);
    missing_ = missing_.subspan(taken);
    if (!missing_.empty()) return std::nullopt;
  } while (begin_next_part());
  between_messages_ = true;
  return std::exchange(message_, {});
}

// Points `missing_` at the memory for the next part. Returns false if the message has no more
// parts.
bool MessageAssembler::begin_next_part() {
  if (part_ == Part::kLength) {
    if (length_ > (is_trusting() ? kLongestEnvelope : kLongestUntrustedEnvelope))
      fail(ErrorCode::kBadData, "an envelope of {} bytes", length_);
    envelope_bytes_.resize(length_);
    missing_ = std::as_writable_bytes(std::span(envelope_bytes_));
    part_ = Part::kEnvelope;
    return true;
  }
  if (part_ == Part::kEnvelope) {
    if (!message_.envelope.ParseFromString(envelope_bytes_))
      fail(ErrorCode::kBadData, "an envelope that does not parse");
    check_sizes();
  }
  part_ = Part::kTensor;
  const int next = static_cast<int>(message_.tensors.size());
  if (next == message_.envelope.tensors_size()) return false;
  const proto::TensorDesc& desc = message_.envelope.tensors(next);
  missing_ = overwrite_bytes(message_.tensors.emplace_back(), dtype_of(desc), shape_of(desc));
  return true;
}

void MessageAssembler::check_sizes() const {
  const int count = message_.envelope.tensors_size();
  if (count != 0 && !is_trusting()) fail(ErrorCode::kBadData, "tensors before the greeting");
  if (count > kMostTensors) fail(ErrorCode::kBadData, "a message of {} tensors", count);
  uint64_t total = 0;
  for (const proto::TensorDesc& desc : message_.envelope.tensors()) total += byte_size_of(desc);
  if (total > most_tensor_bytes_)
    fail(ErrorCode::kBadData, "a message of {} bytes, where the limit is {}", total,
         most_tensor_bytes_);
}

}  // namespace flotilla
