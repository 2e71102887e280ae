#include "flotilla/tests/support/test_device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <deque>
#include <map>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

void add_test_kernels(OpRegistry& registry, const Backend& backend);

namespace {

constexpr size_t kAddressSpace = size_t{16} << 30;
constexpr int kPoison = 0xff;

// Keeps the device's memory in a mapping that is protected except while queued work runs. That work
// runs on whichever thread waits for it, under the mutex.
class TestDriver : public Driver {
 public:
  explicit TestDriver(TestPlace::Kind kind) : kind_(kind) {}

  std::string name() const override {
    return fmt::format("test device {}", static_cast<int>(kind_));
  }

  std::byte* allocate(Memory memory, size_t bytes) override {
    const MutexLock lock(mutex_);
    const size_t room = kind_ == TestPlace::kOneMebibyte ? 1 << 20 : kAddressSpace - top_;
    std::byte* address = base_ + top_;
    if (memory == Memory::kPinned) {
      address = new std::byte[bytes];
      std::memset(address, kPoison, bytes);
    } else if (bytes + in_use_ > room) {
      return nullptr;
    } else {
      top_ += bytes;
      in_use_ += bytes;
      protect_device_memory(PROT_READ | PROT_WRITE);
      std::memset(address, kPoison, bytes);
      protect_device_memory(PROT_NONE);
    }
    ++counts_.allocations;
    allocations_[address] = {memory, bytes};
    return address;
  }

  void release(Memory memory, std::byte* address) override {
    const MutexLock lock(mutex_);
    expect_within(memory, address, 1);
    if (memory == Memory::kDevice) in_use_ -= allocations_[address].bytes;
    allocations_.erase(address);
    if (memory == Memory::kPinned) delete[] address;
  }

  void copy(Queue queue, std::byte* to, const std::byte* from, size_t bytes) override {
    const MutexLock lock(mutex_);
    expect_within(queue == Queue::kDownload ? Memory::kPinned : Memory::kDevice, to, bytes);
    expect_within(queue == Queue::kUpload ? Memory::kPinned : Memory::kDevice, from, bytes);
    if (queue == Queue::kUpload) counts_.uploaded_bytes += bytes;
    if (queue == Queue::kDownload) {
      counts_.downloaded_bytes += bytes;
      std::memset(to, kPoison, bytes);
    }
    enqueue(queue, [=] { std::memcpy(to, from, bytes); });
  }

  void multiply(Arithmetic arithmetic, const BlasProduct& product) override {
    const MutexLock lock(mutex_);
    for (const void* matrix :
         {product.a.elements, product.b.elements, static_cast<const void*>(product.c)})
      expect_within(Memory::kDevice, static_cast<const std::byte*>(matrix), 1);
    enqueue(Queue::kCompute, [=] { reference_blas(arithmetic, product); });
  }

  bool multiplies_bfloat16() const override { return true; }

  void order(Queue later, Queue earlier) override {
    const MutexLock lock(mutex_);
    const int64_t given = work_queue(earlier).given;
    enqueue(later, [this, earlier, given]()
                       ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { work_until(earlier, given); });
  }

  void finish(Queue queue) override {
    const MutexLock lock(mutex_);
    ++counts_.waits;
    run_queue(queue, work_queue(queue).given);
  }

  void wait_for_event(int event) override {
    const MutexLock lock(mutex_);
    if (work_queue(Queue::kCompute).done() >= events_.at(event)) return;
    ++counts_.waits;
    run_queue(Queue::kCompute, events_[event]);
  }

  void record_event(int event) override {
    const MutexLock lock(mutex_);
    events_.at(event) = work_queue(Queue::kCompute).given;
  }

  // Runs the indices backwards, so that a body which relies on the CPU's order goes wrong.
  void launch(int64_t count, std::function<void(int64_t)> body) {
    const MutexLock lock(mutex_);
    enqueue(Queue::kCompute, [count, each = std::move(body)] {
      for (int64_t i = count; i-- > 0;) each(i);
    });
  }

  bool owns(uintptr_t address) const {
    return address - reinterpret_cast<uintptr_t>(base_) < kAddressSpace;
  }

  DeviceCounts take_counts() {
    const MutexLock lock(mutex_);
    return std::exchange(counts_, {});
  }

 private:
  struct Allocation {
    Memory memory;
    size_t bytes;
  };
  struct WorkQueue {
    int64_t done() const { return given - std::ssize(waiting); }

    std::deque<std::function<void()>> waiting;
    int64_t given = 0;
  };

  WorkQueue& work_queue(Queue queue) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return queues_.at(static_cast<size_t>(queue));
  }

  void enqueue(Queue queue, std::function<void()> work) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    work_queue(queue).waiting.push_back(std::move(work));
    ++work_queue(queue).given;
    if ((kind_ == TestPlace::kEagerUploads && queue == Queue::kUpload) ||
        (kind_ == TestPlace::kEagerKernels && queue == Queue::kCompute))
      run_queue(queue, work_queue(queue).given);
  }

  // Does the queue's work until `count` items are done. The device's memory must be accessible.
  void work_until(Queue queue, int64_t count) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (WorkQueue& own = work_queue(queue); own.done() < count; own.waiting.pop_front())
      own.waiting.front()();
  }

  // Does the queue's work until `count` items are done, with the device's memory accessible
  // meanwhile.
  void run_queue(Queue queue, int64_t count) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    protect_device_memory(PROT_READ | PROT_WRITE);
    work_until(queue, count);
    protect_device_memory(PROT_NONE);
  }

  void protect_device_memory(int access) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    mprotect(base_, top_, access);
  }

  void expect_within(Memory memory, const std::byte* first, size_t bytes) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (auto found = allocations_.upper_bound(first); found != allocations_.begin()) {
      const auto& [start, own] = *--found;
      if (own.memory == memory && first + bytes <= start + own.bytes) return;
    }
    fail(ErrorCode::kInternal, "{} bytes are not in {} memory", bytes,
         memory == Memory::kPinned ? "pinned" : "the device's");
  }

  TestPlace::Kind kind_;
  std::byte* const base_ = static_cast<std::byte*>(
      mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  Mutex mutex_;
  size_t top_ ABSL_GUARDED_BY(mutex_) = 0;  // It only grows, so no address is used twice.
  size_t in_use_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<const std::byte*, Allocation> allocations_ ABSL_GUARDED_BY(mutex_);
  std::array<WorkQueue, kQueues> queues_ ABSL_GUARDED_BY(mutex_);
  // For each event, how much work the compute queue had been given when it was recorded.
  std::array<int64_t, kEvents> events_ ABSL_GUARDED_BY(mutex_) = {};
  DeviceCounts counts_ ABSL_GUARDED_BY(mutex_);
};

std::unique_ptr<Driver> open_test_driver(int index);
constexpr Backend kTestBackend = {"test device", open_test_driver};

std::unique_ptr<Driver> open_test_driver(int index) {
  add_test_kernels(op_registry(), kTestBackend);
  return std::make_unique<TestDriver>(static_cast<TestPlace::Kind>(index));
}

TestDriver& test_driver_of(Accelerator& accelerator) {
  return dynamic_cast<TestDriver&>(accelerator.driver());
}

double element_of(const BlasProduct::Factor& factor, Arithmetic arithmetic, int64_t batch,
                  int64_t row, int64_t column) {
  if (factor.transposed) std::swap(row, column);
  const int64_t at = batch * factor.stride + row + column * factor.leading;
  if (arithmetic == Arithmetic::kDouble) return static_cast<const double*>(factor.elements)[at];
  if (arithmetic == Arithmetic::kBfloat16)
    return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(factor.elements)[at]} << 16);
  const uint32_t bits = static_cast<const uint32_t*>(factor.elements)[at];
  return std::bit_cast<float>(arithmetic == Arithmetic::kTf32 ? bits & ~0x1fffU : bits);
}

}  // namespace

TestPlace::TestPlace(Kind kind) : Place(kTestBackend, kind) {}

DeviceCounts take_counts(const TestPlace& place) {
  return test_driver_of(*Accelerator::at(place)).take_counts();
}

void reference_blas(Arithmetic arithmetic, const BlasProduct& product) {
  const auto& [count, m, n, k, a, b, c, c_leading, c_stride] = product;
  if (a.leading < (a.transposed ? k : m) || b.leading < (b.transposed ? n : k) || c_leading < m)
    fail(ErrorCode::kInternal, "a leading dimension is too small");
  for (int64_t batch = 0; batch < count; ++batch) {
    for (int64_t cell = 0; cell < int64_t{m} * n; ++cell) {
      const int64_t i = cell % m;
      const int64_t j = cell / m;
      double sum = 0;
      for (int64_t l = 0; l < k; ++l)
        sum += element_of(a, arithmetic, batch, i, l) * element_of(b, arithmetic, batch, l, j);
      const int64_t at = batch * c_stride + i + j * c_leading;
      if (arithmetic == Arithmetic::kDouble) {
        static_cast<double*>(c)[at] = sum;
      } else {
        static_cast<float*>(c)[at] = static_cast<float>(sum);
      }
    }
  }
}

// Takes any word of the kernel's captures that points into a mapped page for an address.
void TestGrid::expect_no_host_address(std::span<const std::byte> bytes) {
  const auto page = static_cast<uintptr_t>(getpagesize());
  for (; bytes.size() >= sizeof(uintptr_t); bytes = bytes.subspan(sizeof(uintptr_t))) {
    uintptr_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    // Smaller words are sizes, or a float beside its padding.
    if (word >> 40 == 0 || test_driver_of(Accelerator::current()).owns(word)) continue;
    if (msync(std::bit_cast<void*>(word / page * page), page, MS_ASYNC) == 0)
      fail(ErrorCode::kInternal, "a copy is missing: a kernel holds an address of the host's");
  }
}

void TestGrid::queue(int64_t count, std::function<void(int64_t)> body) {
  test_driver_of(Accelerator::current()).launch(count, std::move(body));
}

}  // namespace flotilla
