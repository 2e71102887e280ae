// The matchers, helpers and fixtures that nearly every test needs.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "flotilla/flotilla.h"

namespace flotilla {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

// Chooses the size of a test's work. AddressSanitizer makes code about five times slower, and finds
// the same faults in fewer rounds of the same steps.
constexpr int workload(int plain, int sanitized) { return kIsSanitized ? sanitized : plain; }

inline constexpr bool kHasCuda = FLOTILLA_HAS_CUDA != 0;

using Numbers = std::vector<double>;

// Returns a tensor's elements as doubles, whatever its type.
Numbers numbers_in(const Tensor& tensor);

// Makes a tensor of this type by converting `numbers`.
Tensor tensor_of(DataType dtype, const Shape& shape, const Numbers& numbers,
                 const std::vector<int64_t>& offsets = {});

// Returns numbers that are uniform in [-1, 1). The same seed gives the same numbers.
Numbers random_numbers(size_t count, uint64_t seed);

// Succeeds if `action` throws an Error that has this code, and whose message contains `words`.
::testing::AssertionResult fails_with(ErrorCode code, const std::string& words,
                                      const std::function<void()>& action);

// Checks a statement with fails_with, as in EXPECT_FAILS(kBadData, "cut short", load(path)).
#define EXPECT_FAILS(code, words, ...) \
  EXPECT_TRUE(fails_with(ErrorCode::code, words, [&] { __VA_ARGS__; }))

std::vector<std::string> op_types(const Block& block);

// Installs new default programs and a new global scope, and restores the old ones when destroyed.
struct FreshDefaults {
  ProgramGuard programs{Program(), Program()};
  ScopeGuard scope{Scope()};
};

// A fixture for the tests that build and run programs.
class ProgramTest : public ::testing::Test {
 protected:
  FreshDefaults defaults_;
  Executor executor_;
};

// Owns a new temporary folder, and removes it with all its contents when destroyed.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }

  // Writes a file in the folder, making any subfolders in `name`, and returns the file's path.
  std::string write(const std::string& name, const std::string& bytes) const;

 private:
  std::filesystem::path path_;
};

// Returns a file's bytes, or an empty string if the file cannot be read.
std::string read_file(const std::string& path);

}  // namespace flotilla
