#include "flotilla/tests/support/testing.h"

#include <fstream>
#include <random>
#include <sstream>

namespace flotilla {
namespace {

template <typename To, typename From>
std::vector<To> converted(const std::vector<From>& values) {
  return {values.begin(), values.end()};
}

}  // namespace

Numbers numbers_in(const Tensor& tensor) {
  if (tensor.dtype() == kFloat32) return converted<double>(tensor.to_vector<float>());
  if (tensor.dtype() == kInt64) return converted<double>(tensor.to_vector<int64_t>());
  return tensor.to_vector<double>();
}

Tensor tensor_of(DataType dtype, const Shape& shape, const Numbers& numbers,
                 const std::vector<int64_t>& offsets) {
  if (dtype == kFloat32) return Tensor::from(shape, converted<float>(numbers), offsets);
  if (dtype == kInt64) return Tensor::from(shape, converted<int64_t>(numbers), offsets);
  return Tensor::from(shape, numbers, offsets);
}

Numbers random_numbers(size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  Numbers numbers(count);
  for (double& number : numbers) number = static_cast<double>(random() >> 11) * 0x1p-52 - 1;
  return numbers;
}

::testing::AssertionResult fails_with(ErrorCode code, const std::string& words,
                                      const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code && std::string(error.what()).find(words) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure()
           << "it threw code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "it did not throw";
}

std::vector<std::string> op_types(const Block& block) {
  std::vector<std::string> types;
  for (const OpDesc& op : block.ops()) types.push_back(op.type);
  return types;
}

TempFolder::TempFolder() {
  std::string name = std::filesystem::temp_directory_path() / "flotilla-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempFolder::write(const std::string& name, const std::string& bytes) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << bytes;
  return path_ / name;
}

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace flotilla
