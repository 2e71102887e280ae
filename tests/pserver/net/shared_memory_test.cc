#include "flotilla/pserver/net/rpc/shared_memory.h"

#include <unistd.h>

#include <deque>

#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

class SharedMemory : public ::testing::Test {
 protected:
  // A push of an odd-sized tensor, an empty one and a large one, whose elements are all `value`.
  static Message push_of(int64_t value, int64_t elements = 20'000) {
    Message message;
    message.envelope.mutable_push();
    message.tensors = {Tensor::from<int32_t>({3}, {1, 2, 3}), Tensor(kFloat32, {0, 4}),
                       Tensor::from({elements}, std::vector(elements, value))};
    return message;
  }

  // Passes the message on, and returns whether its tensors went through the arena.
  bool carry(Message& message) {
    sender_.place(message);
    const bool is_shared = message.tensors.empty();
    receiver_.restore(message);
    return is_shared;
  }

  static bool has_tensors_of(const Message& message, const Message& expected) {
    return std::ranges::equal(message.tensors, expected.tensors, have_same_bits);
  }

  SharedMemorySender sender_;
  SharedMemoryReceiver receiver_;
};

TEST_F(SharedMemory, CarriesLargePushesOnceTheOfferIsAcceptedAndReusesTheirSlots) {
  for (int64_t step = 0; step < workload(500, 100); ++step) {
    Message message = push_of(step);
    ASSERT_EQ(carry(message), step != 0);
    ASSERT_TRUE(has_tensors_of(message, push_of(step)));
  }
  Message small = push_of(1, 10);
  EXPECT_FALSE(carry(small));
  Message lasting = push_of(1);
  lasting.envelope.mutable_assign();
  EXPECT_FALSE(carry(lasting));
}

TEST_F(SharedMemory, ATensorThatIsKeptNeverChangesAndAFullArenaLeavesMessagesOnTheStream) {
  std::deque<Tensor> kept;
  for (bool is_shared = true; is_shared || kept.size() == 1;) {
    Message message = push_of(std::ssize(kept));
    is_shared = carry(message);
    kept.push_back(message.tensors.back());
    ASSERT_LT(kept.size(), 100);
  }
  EXPECT_GT(kept.size(), 10);
  kept[1] = Tensor();
  Message message = push_of(-1);
  EXPECT_TRUE(carry(message));
  sender_ = {};
  receiver_ = {};
  for (int64_t i = 2; i < std::ssize(kept); ++i)
    EXPECT_TRUE(have_same_bits(kept[i], push_of(i).tensors.back()));
}

TEST_F(SharedMemory, AnOfferOfAnythingButTheSendersArenaIsPassedOver) {
  Message offer = push_of(1);
  sender_.place(offer);
  for (int field = 0; field < 3; ++field) {
    Message wrong = offer;
    proto::SharedMemoryOffer& offered = *wrong.envelope.mutable_shared_memory_offer();
    if (field == 0) offered.set_name("flotilla-another");
    if (field == 1) offered.set_descriptor_number(STDOUT_FILENO);
    if (field == 2) offered.set_process(-1);
    receiver_.restore(wrong);
    Message next = push_of(2);
    EXPECT_FALSE(carry(next));
  }
  for (int message = 0; message < 100; ++message) sender_.note_message_from_peer();
  receiver_.restore(offer);
  Message after_withdrawal = push_of(2);
  EXPECT_FALSE(carry(after_withdrawal));
}

TEST_F(SharedMemory, TensorsOutsideTheArenaAreRefused) {
  Message first = push_of(1);
  carry(first);
  Message placed = push_of(2);
  sender_.place(placed);
  const auto restore_changed = [&](auto change) {
    Message message = placed;
    change(*message.envelope.mutable_shared_tensors());
    receiver_.restore(message);
  };
  EXPECT_FAILS(kBadData, "not there", restore_changed([](auto& shared) { shared.set_slot(64); }));
  EXPECT_FAILS(kBadData, "not there", restore_changed([](auto& shared) { shared.set_offset(1); }));
  for (const uint64_t offset : {(uint64_t{64} << 20) - 64, ~uint64_t{63}})
    EXPECT_FAILS(kBadData, "reach past",
                 restore_changed([&](auto& shared) { shared.set_offset(offset); }));
  EXPECT_FAILS(kBadData, "not there", SharedMemoryReceiver().restore(placed));
}

}  // namespace
}  // namespace flotilla
