#include "flotilla/trainer/data/bytes/byte_source.h"

#include <vector>

namespace flotilla {

size_t ByteSource::read(std::span<char> buffer) {
  if (peeked_.empty()) return read_more(buffer);
  const size_t count = peeked_.copy(buffer.data(), buffer.size());
  peeked_.erase(0, count);
  return count;
}

std::string_view ByteSource::peek(size_t count) {
  for (size_t added = 1; added != 0 && peeked_.size() < count;) {
    std::string more(count - peeked_.size(), '\0');
    added = read_more(more);
    peeked_.append(more, 0, added);
  }
  return std::string_view(peeked_).substr(0, count);
}

void ByteSource::copy_to(Spool& spool) {
  std::vector<char> buffer(64 << 10);
  while (const size_t count = read(buffer)) spool.append({buffer.data(), count});
}

Extent ByteSource::whole() {
  if (std::optional<Extent> found = extent()) return std::move(*found);
  Spool spool;
  copy_to(spool);
  return spool.from(0);
}

}  // namespace flotilla
