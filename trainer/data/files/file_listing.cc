#include "flotilla/trainer/data/files/file_listing.h"

namespace flotilla {

std::optional<Extent> FileListing::copy_of(const std::string& path) const {
  const MutexLock lock(mutex_);
  const auto found = copies_.find(path);
  return found == copies_.end() ? std::nullopt : std::optional(found->second);
}

void FileListing::set_copy(const std::string& path, Extent copy) {
  const MutexLock lock(mutex_);
  copies_[path] = std::move(copy);
}

Extent FileListing::copy_of(const std::string& path, const std::function<void(Spool&)>& write) {
  const MutexLock lock(spool_mutex_);
  if (std::optional<Extent> copy = copy_of(path)) return std::move(*copy);
  const uint64_t start = spool_.size();
  write(spool_);
  Extent copy = spool_.from(start);
  set_copy(path, copy);
  return copy;
}

std::optional<std::vector<int64_t>> FileListing::index_of(const std::string& path) const {
  const MutexLock lock(mutex_);
  const auto found = indexes_.find(path);
  return found == indexes_.end() ? std::nullopt : std::optional(found->second);
}

void FileListing::set_index(const std::string& path, std::vector<int64_t> index) {
  const MutexLock lock(mutex_);
  indexes_[path] = std::move(index);
}

}  // namespace flotilla
