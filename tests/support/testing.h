// What nearly every test needs.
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

inline constexpr bool kHasCuda = FLOTILLA_HAS_CUDA != 0;

using Numbers = std::vector<double>;

Numbers numbers_in(const Tensor& tensor);
Tensor tensor_of(DataType dtype, const Shape& shape, const Numbers& numbers,
                 const std::vector<int64_t>& offsets = {});

// Seeded, and uniform in [-1, 1).
Numbers random_numbers(size_t count, uint64_t seed);

// Whether `action` throws an Error with this code whose message has `words` in it.
::testing::AssertionResult fails_with(ErrorCode code, const std::string& words,
                                      const std::function<void()>& action);

#define EXPECT_FAILS(code, words, ...) \
  EXPECT_TRUE(fails_with(ErrorCode::code, words, [&] { __VA_ARGS__; }))

std::vector<std::string> op_types(const Block& block);

// New default programs and a new global scope, for as long as it lives.
struct FreshDefaults {
  ProgramGuard programs{Program(), Program()};
  ScopeGuard scope{Scope()};
};

class ProgramTest : public ::testing::Test {
 protected:
  FreshDefaults defaults_;
  Executor executor_;
};

class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }

  // Returns the file's path.
  std::string write(const std::string& name, const std::string& bytes) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::string& path);

}  // namespace flotilla
