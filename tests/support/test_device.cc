#include "flotilla/tests/support/test_device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <deque>
#include <map>

#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

void add_test_kernels(OpRegistry& registry, const Backend& backend);

namespace {

constexpr size_t kAddressSpace = size_t{16} << 30;
constexpr int kPoison = 0xff;

class TestDriver : public Driver {
 public:
  explicit TestDriver(TestPlace::Kind kind) : kind_(kind) {}

  std::string name() const override {
    return fmt::format("test device {}", static_cast<int>(kind_));
  }

  std::byte* allocate(Memory memory, size_t bytes) override {
    const std::lock_guard lock(mutex_);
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
      unlocked([&] { std::memset(address, kPoison, bytes); });
    }
    ++counts_.allocations;
    blocks_[address] = {memory, bytes};
    return address;
  }

  void release(Memory memory, std::byte* address) override {
    const std::lock_guard lock(mutex_);
    expect_within(memory, address, 1);
    if (memory == Memory::kDevice) in_use_ -= blocks_[address].bytes;
    blocks_.erase(address);
    if (memory == Memory::kPinned) delete[] address;
  }

  void copy(Queue queue, std::byte* to, const std::byte* from, size_t bytes) override {
    const std::lock_guard lock(mutex_);
    expect_within(queue == Queue::kDownload ? Memory::kPinned : Memory::kDevice, to, bytes);
    expect_within(queue == Queue::kUpload ? Memory::kPinned : Memory::kDevice, from, bytes);
    if (queue == Queue::kUpload) counts_.uploaded_bytes += bytes;
    if (queue == Queue::kDownload) {
      counts_.downloaded_bytes += bytes;
      std::memset(to, kPoison, bytes);
    }
    add(queue, [=] { std::memcpy(to, from, bytes); });
  }

  void multiply(Arithmetic arithmetic, const BlasProduct& product) override {
    const std::lock_guard lock(mutex_);
    for (const void* matrix :
         {product.a.elements, product.b.elements, static_cast<const void*>(product.c)})
      expect_within(Memory::kDevice, static_cast<const std::byte*>(matrix), 1);
    add(Queue::kCompute, [=] { reference_blas(arithmetic, product); });
  }

  bool multiplies_bfloat16() const override { return true; }

  void order(Queue later, Queue earlier) override {
    const std::lock_guard lock(mutex_);
    add(later, [this, earlier, given = line(earlier).given] { work_until(earlier, given); });
  }

  void finish(Queue queue) override {
    const std::lock_guard lock(mutex_);
    ++counts_.waits;
    unlocked([&] { work_until(queue, line(queue).given); });
  }

  void await_mark(int mark) override {
    const std::lock_guard lock(mutex_);
    if (line(Queue::kCompute).done() >= marks_.at(mark)) return;
    ++counts_.waits;
    unlocked([&] { work_until(Queue::kCompute, marks_[mark]); });
  }

  void set_mark(int mark) override {
    const std::lock_guard lock(mutex_);
    marks_.at(mark) = line(Queue::kCompute).given;
  }

  // Backwards, so that a body which counts on the CPU's order goes wrong.
  void launch(int64_t count, std::function<void(int64_t)> body) {
    const std::lock_guard lock(mutex_);
    add(Queue::kCompute, [count, each = std::move(body)] {
      for (int64_t i = count; i-- > 0;) each(i);
    });
  }

  bool owns(uintptr_t address) const {
    return address - reinterpret_cast<uintptr_t>(base_) < kAddressSpace;
  }

  DeviceCounts take_counts() {
    const std::lock_guard lock(mutex_);
    return std::exchange(counts_, {});
  }

 private:
  struct Block {
    Memory memory;
    size_t bytes;
  };
  struct Line {
    int64_t done() const { return given - std::ssize(waiting); }

    std::deque<std::function<void()>> waiting;
    int64_t given = 0;
  };

  Line& line(Queue queue) { return lines_.at(static_cast<size_t>(queue)); }

  void add(Queue queue, std::function<void()> work) {
    line(queue).waiting.push_back(std::move(work));
    ++line(queue).given;
    if ((kind_ == TestPlace::kEagerUploads && queue == Queue::kUpload) ||
        (kind_ == TestPlace::kEagerKernels && queue == Queue::kCompute))
      unlocked([&] { work_until(queue, line(queue).given); });
  }

  void work_until(Queue queue, int64_t count) {
    for (Line& own = line(queue); own.done() < count; own.waiting.pop_front())
      own.waiting.front()();
  }

  void unlocked(const std::function<void()>& work) const {
    mprotect(base_, top_, PROT_READ | PROT_WRITE);
    work();
    mprotect(base_, top_, PROT_NONE);
  }

  void expect_within(Memory memory, const std::byte* first, size_t bytes) const {
    if (auto block = blocks_.upper_bound(first); block != blocks_.begin()) {
      const auto& [start, own] = *--block;
      if (own.memory == memory && first + bytes <= start + own.bytes) return;
    }
    fail(ErrorCode::kInternal, "{} bytes are not in {} memory", bytes,
         memory == Memory::kPinned ? "pinned" : "the device's");
  }

  TestPlace::Kind kind_;
  std::byte* const base_ = static_cast<std::byte*>(
      mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::mutex mutex_;  // Guards the rest.
  size_t top_ = 0;    // No address is used twice.
  size_t in_use_ = 0;
  std::map<const std::byte*, Block> blocks_;
  std::array<Line, kQueues> lines_;
  std::array<int64_t, kMarks> marks_ = {};
  DeviceCounts counts_;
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

// An address is any word that names a mapped page.
void TestGrid::expect_no_host_address(std::span<const std::byte> bytes) {
  const auto page = static_cast<uintptr_t>(getpagesize());
  for (; bytes.size() >= sizeof(uintptr_t); bytes = bytes.subspan(sizeof(uintptr_t))) {
    uintptr_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    // Smaller ones are sizes, or a float beside its padding.
    if (word >> 40 == 0 || test_driver_of(Accelerator::current()).owns(word)) continue;
    if (msync(std::bit_cast<void*>(word / page * page), page, MS_ASYNC) == 0)
      fail(ErrorCode::kInternal, "a copy is missing: a kernel holds an address of the host's");
  }
}

void TestGrid::queue(int64_t count, std::function<void(int64_t)> body) {
  test_driver_of(Accelerator::current()).launch(count, std::move(body));
}

}  // namespace flotilla
