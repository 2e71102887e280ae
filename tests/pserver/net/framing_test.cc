#include "flotilla/pserver/net/rpc/framing.h"

#include <random>

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using Bytes = std::vector<std::byte>;

Bytes stream_of(const std::vector<Message>& messages) {
  Bytes stream;
  for (const Message& message : messages) {
    for (const Frame& frame : to_frames(message)) {
      const size_t before = stream.size();
      for (const auto run : frame.runs) stream.insert(stream.end(), run.begin(), run.end());
      EXPECT_LE(stream.size() - before, kFrameBytes);
    }
  }
  return stream;
}

std::vector<Message> assemble(const Bytes& stream, size_t longest_cut,
                              uint64_t most_tensor_bytes = kMostTensorBytes) {
  std::mt19937 random(1);
  MessageAssembler assembler;
  assembler.trust(most_tensor_bytes);
  std::vector<Message> messages;
  for (std::span<const std::byte> rest = stream; !rest.empty();) {
    std::span<const std::byte> cut = rest.first(std::min(rest.size(), 1 + random() % longest_cut));
    rest = rest.subspan(cut.size());
    while (!cut.empty()) {
      if (std::optional<Message> message = assembler.consume(cut)) messages.push_back(*message);
    }
  }
  return messages;
}

TEST(Framing, MessagesSurviveAnyCutting) {
  Message push;
  push.envelope.mutable_push()->set_step(9);
  push.tensors = {Tensor(kInt64, {0}), Tensor::from({300'001}, random_numbers(300'001, 1)),
                  Tensor::from<float>({1, 3}, {1, 2, 3}), Tensor(kFloat32, {0, 4})};
  for (const size_t longest_cut : {7, 5000, 10'000'000}) {
    const std::vector<Message> messages = assemble(stream_of({{}, push, push}), longest_cut);
    ASSERT_EQ(messages.size(), 3);
    EXPECT_EQ(messages[2].envelope.push().step(), 9);
    ASSERT_EQ(messages[2].tensors.size(), 4);
    for (size_t i = 0; i < 4; ++i) {
      EXPECT_EQ(messages[2].tensors[i].shape(), push.tensors[i].shape());
      EXPECT_TRUE(numbers_in(messages[2].tensors[i]) == numbers_in(push.tensors[i]));
    }
  }
}

TEST(Framing, MalformedBytesAreAnError) {
  EXPECT_FAILS(kBadData, "an envelope of", assemble(Bytes(4, std::byte{0xff}), 9));
  EXPECT_FAILS(kBadData, "does not parse",
               assemble({std::byte{1}, {}, {}, {}, std::byte{0xff}}, 9));
}

TEST(Framing, SizesAreCheckedBeforeAnythingIsAllocated) {
  const Bytes tensors = stream_of({{{}, {Tensor(kInt64, {1}), Tensor(kInt64, {2})}}});
  EXPECT_FAILS(kBadData, "before the greeting", assemble(tensors, 9, 0));
  EXPECT_FAILS(kBadData, "24 bytes, where the limit is 23", assemble(tensors, 9, 23));
  EXPECT_EQ(assemble(tensors, 9, 24).size(), 1);
  Message long_hello;
  long_hello.envelope.mutable_hello()->set_job_id(std::string(20'000, 'x'));
  EXPECT_FAILS(kBadData, "an envelope of", assemble(stream_of({long_hello}), 9, 0));
}

}  // namespace
}  // namespace flotilla
