// Opens the bytes that a path stands for.
#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "flotilla/trainer/data/bytes/byte_source.h"
#include "flotilla/trainer/data/data_files.h"

namespace flotilla {

// Returns the unpacked bytes of a file, or of what the pipe command prints for it. The path is one
// of `files`, and "-" is the standard input. Only bytes that have an extent can start at an
// `offset`.
//
// For listed files the command runs once, and its output is kept. A request through `stop` kills
// it, and so does the cancellation of the thread's job. Reading throws if the packing is damaged,
// the command has failed, or the file is not the version that was listed.
std::unique_ptr<ByteSource> open_bytes(const std::string& path, const DataFiles& files = {},
                                       uint64_t offset = 0, const std::stop_token& stop = {});

// Does the same from the start, but gives a pipe command's output as it comes. That output is kept
// only if it is read to its end.
std::unique_ptr<ByteSource> stream_bytes(const std::string& path, const DataFiles& files,
                                         const std::stop_token& stop);

// Returns the bytes of an extent from `offset` on.
std::unique_ptr<ByteSource> open_extent(Extent extent, uint64_t offset = 0);

}  // namespace flotilla
