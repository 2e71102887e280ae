#include "flotilla/trainer/paddle/export_files.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

ExportFiles::ExportFiles(std::filesystem::path prefix) : prefix_(std::move(prefix)) {
  const std::filesystem::path name = prefix_.filename();
  if (!name.empty() && name != "." && name != "..") return;
  fail(ErrorCode::kConfiguration, "{} is a folder; give the start of the files' names, such as {}",
       quote(prefix_.native()), quote((prefix_ / "model").native()));
}

const PendingFile& ExportFiles::add(std::string_view ending) {
  std::string path = prefix_;
  for (const unsigned char c : ending) {
    const bool is_plain = absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
    path += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  if (std::ranges::count(paths_, path) != 0)
    fail_argument("two of the model's variables would be written to {}", quote(path));
  paths_.push_back(path);
  return files_.emplace_back(path);
}

// Version 1.0: a magic string, the header's length, and a Python literal that pads to 64 bytes.
const PendingFile& ExportFiles::add_array(std::string_view ending, DataType dtype,
                                          const Shape& shape) {
  const std::string_view magic("\x93NUMPY\x01\x00", 8);
  std::string header =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({},), }}",
                  dtype == kInt64 ? 'i' : 'f', element_size(dtype), fmt::join(shape, ", "));
  header.append(63 - (magic.size() + 2 + header.size()) % 64, ' ').push_back('\n');
  const auto length = static_cast<uint16_t>(header.size());
  const PendingFile& file = add(ending);
  file.write(magic);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(header);
  return file;
}

std::vector<std::string> ExportFiles::commit() const {
  for (const PendingFile& file : files_) file.commit();
  return paths_;
}

void merge_ids_of(const SparseTable& table, std::vector<int64_t>& ids) {
  const int64_t full_page = SparseTable::page_rows(table.dtype(), table.width());
  for (int shard = 0; shard < kShardCount; ++shard) {
    for (int64_t first = 0, count = full_page; count == full_page; first += count) {
      const TablePage page = table.page(shard, first);
      count = page.rows.ids.size();
      std::ranges::copy(page.rows.ids.values<int64_t>(), std::back_inserter(ids));
    }
  }
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
}

void write_rows(const SparseTable& table, std::span<const int64_t> ids, const PendingFile& file) {
  const auto page = static_cast<size_t>(SparseTable::page_rows(table.dtype(), table.width()));
  Tensor rows;
  for (size_t first = 0; first < ids.size(); first += page) {
    table.read(ids.subspan(first, std::min(page, ids.size() - first)), SparseTable::Absent::kZero,
               rows);
    file.write(bytes_of(rows));
  }
}

}  // namespace flotilla
