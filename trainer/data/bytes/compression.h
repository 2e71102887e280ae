#pragma once

#include <memory>

#include "flotilla/trainer/data/bytes/byte_source.h"

namespace flotilla {

// Returns a source of the unpacked bytes if `source` is gzip, zstd, bzip2, xz or zip, and otherwise
// `source` itself. Reading it throws kBadData, with the file's `name`, at any damage.
std::unique_ptr<ByteSource> decompressed(std::unique_ptr<ByteSource> source,
                                         const std::string& name);

// Returns the compression that the name's last extension promises, or an empty text.
std::string_view compression_named_by(std::string_view name);

}  // namespace flotilla
