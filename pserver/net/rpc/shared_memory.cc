#include "flotilla/pserver/net/rpc/shared_memory.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>

#include "flotilla/pserver/net/auth/credentials.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/host_memory.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/runtime/tensor/tensor_proto.h"

namespace flotilla {

// What both processes map. It starts as zeros, and only the pages that are used take memory.
struct SharedArena {
  static constexpr size_t kMostSlots = 64;
  static constexpr size_t kBytes = size_t{64} << 20;

  std::atomic<bool> is_accepted;
  std::array<std::atomic<bool>, kMostSlots> is_taken;
  alignas(kCacheLineBytes) std::array<std::byte, kBytes> bytes;
};

namespace {

// A smaller message costs little on the stream, and a few larger ones would fill the arena.
constexpr size_t kLeastSharedBytes = size_t{32} << 10;
constexpr size_t kMostSharedBytes = SharedArena::kBytes / 4;

bool is_sharing_allowed() { return environment(kSharedMemoryVariable) != "0"; }

size_t in_whole_lines(size_t bytes) {
  return (bytes + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes;
}

// Returns null if the system refuses.
std::shared_ptr<SharedArena> map_arena(int descriptor) {
  void* start =
      mmap(nullptr, sizeof(SharedArena), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<SharedArena*>(start),
          [](SharedArena* arena) { munmap(arena, sizeof *arena); }};
}

// Returns null unless the offer's process is on this machine, and has that very arena open.
std::shared_ptr<SharedArena> open_arena(const proto::SharedMemoryOffer& offer) {
  const std::string path =
      fmt::format("/proc/{}/fd/{}", offer.process(), offer.descriptor_number());
  std::error_code failure;
  if (std::filesystem::read_symlink(path, failure) != "/memfd:" + offer.name() + " (deleted)")
    return nullptr;
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  const absl::Cleanup close_it = [descriptor] { close(descriptor); };
  // Touching a part that the file had lost would kill this process.
  const int seals = fcntl(descriptor, F_GET_SEALS);
  struct stat status = {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(descriptor, &status) != 0 ||
      status.st_size != sizeof(SharedArena))
    return nullptr;
  return map_arena(descriptor);
}

}  // namespace

void SharedMemorySender::place(Message& message) {
  // The receiver may keep the tensors of any other message for good.
  if (!message.envelope.has_push() && !message.envelope.has_values()) return;
  size_t total = 0;
  for (const Tensor& tensor : message.tensors) total += in_whole_lines(bytes_of(tensor).size());
  if (total < kLeastSharedBytes || total > kMostSharedBytes) return;
  if (!std::exchange(has_offered_, true)) offer(message.envelope);
  if (!arena_ || !arena_->is_accepted) return;
  descriptor_.reset();
  const std::optional<size_t> slot = take_slot(total);
  if (!slot) return;

  proto::SharedTensors& shared = *message.envelope.mutable_shared_tensors();
  shared.set_slot(*slot);
  shared.set_offset(slots_[*slot].offset);
  std::byte* to = &arena_->bytes[slots_[*slot].offset];
  for (const Tensor& tensor : std::exchange(message.tensors, {})) {
    write_tensor_desc(tensor.dtype(), tensor.shape(), *shared.add_tensors());
    std::ranges::copy(bytes_of(tensor), to);
    to += in_whole_lines(bytes_of(tensor).size());
  }
}

void SharedMemorySender::note_message_from_peer() {
  // The peer may have sent a few messages before it read the offer.
  constexpr int kMostMessagesUnderWay = 32;
  if (!descriptor_ || ++messages_since_offer_ < kMostMessagesUnderWay) return;
  descriptor_.reset();
  if (!arena_->is_accepted) arena_.reset();
}

void SharedMemorySender::offer(proto::Envelope& envelope) {
  // Growing a file past this limit raises a signal, even if the file is only memory.
  rlimit largest_file = {};
  if (!is_sharing_allowed() || getrlimit(RLIMIT_FSIZE, &largest_file) != 0 ||
      largest_file.rlim_cur < sizeof(SharedArena))
    return;
  const std::string name = "flotilla-" + random_secret();
  const int made = memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (made < 0) return;
  std::shared_ptr<const int> descriptor(new int(made), [](const int* open) {
    close(*open);
    delete open;
  });
  if (fchmod(made, S_IRUSR | S_IWUSR) != 0 || ftruncate(made, sizeof(SharedArena)) != 0 ||
      fcntl(made, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    return;
  arena_ = map_arena(made);
  if (!arena_) return;
  descriptor_ = std::move(descriptor);
  proto::SharedMemoryOffer& offered = *envelope.mutable_shared_memory_offer();
  offered.set_process(getpid());
  offered.set_descriptor_number(made);
  offered.set_name(name);
}

// Takes the smallest free slot that is large enough, or else a new one.
std::optional<size_t> SharedMemorySender::take_slot(size_t bytes) {
  std::optional<size_t> best;
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot].bytes < bytes || arena_->is_taken[slot]) continue;
    if (!best || slots_[slot].bytes < slots_[*best].bytes) best = slot;
  }
  if (!best) {
    // The steps' messages differ a little in size.
    const Slot added{slots_.empty() ? 0 : slots_.back().offset + slots_.back().bytes,
                     size_class(bytes + bytes / 8)};
    if (slots_.size() == SharedArena::kMostSlots ||
        added.offset + added.bytes > SharedArena::kBytes)
      return std::nullopt;
    best = slots_.size();
    slots_.push_back(added);
  }
  arena_->is_taken[*best] = true;
  return best;
}

void SharedMemoryReceiver::restore(Message& message) {
  if (message.envelope.has_shared_memory_offer() && !arena_ && is_sharing_allowed()) {
    arena_ = open_arena(message.envelope.shared_memory_offer());
    if (arena_) {
      arena_->is_accepted = true;
      log(LogLevel::kDebug, "large messages from a peer now come through shared memory");
    }
  }
  message.envelope.clear_shared_memory_offer();
  if (!message.envelope.has_shared_tensors()) return;

  const proto::SharedTensors& shared = message.envelope.shared_tensors();
  if (!arena_ || !message.tensors.empty() || shared.slot() >= SharedArena::kMostSlots ||
      shared.offset() % kCacheLineBytes != 0)
    fail(ErrorCode::kBadData, "tensors in shared memory that is not there");
  // A child of a fork has copies of the tensors, and must not free the slot under its parent.
  const std::shared_ptr<void> lease(
      nullptr, [arena = arena_, slot = shared.slot(), owner = getpid()](void* /*nothing*/) {
        if (getpid() == owner) arena->is_taken[slot] = false;
      });
  size_t offset = shared.offset();
  for (const proto::TensorDesc& desc : shared.tensors()) {
    const size_t bytes = byte_size_of(desc);
    if (offset > SharedArena::kBytes || bytes > SharedArena::kBytes - offset)
      fail(ErrorCode::kBadData, "tensors that reach past the shared memory");
    message.tensors.push_back(tensor_over({{lease, arena_->bytes.data() + offset}, bytes},
                                          dtype_of(desc), shape_of(desc)));
    offset += in_whole_lines(bytes);
  }
  message.envelope.clear_shared_tensors();
  message.came_through_shared_memory = true;
}

}  // namespace flotilla
