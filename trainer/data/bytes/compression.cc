#include "flotilla/trainer/data/bytes/compression.h"

#include <absl/strings/ascii.h>
#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <exception>
#include <vector>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

using namespace std::string_view_literals;

constexpr size_t kPackedChunkBytes = 64 << 10;

struct Compression {
  std::string_view name;
  std::string_view extension;
  std::string_view magic;
  int filter = ARCHIVE_FILTER_NONE;
};

// The second zstd is a file that starts with a skippable frame, as those of pzstd do.
constexpr std::array<Compression, 8> kCompressions = {
    {{"gzip", ".gz", "\x1f\x8b"},
     {"zip", ".zip", "PK\x03\x04"},
     {"zip", ".zip", "PK\x05\x06"},
     {"zstd", ".zst", "\x28\xb5\x2f\xfd", ARCHIVE_FILTER_ZSTD},
     {"zstd", ".zstd", "\x50\x2a\x4d\x18", ARCHIVE_FILTER_ZSTD},
     {"bzip2", ".bz2", "BZh#1AY&SY", ARCHIVE_FILTER_BZIP2},
     {"bzip2", ".bz2", "BZh#\x17\x72\x45\x38\x50\x90", ARCHIVE_FILTER_BZIP2},
     {"xz", ".xz", "\xfd\x37zXZ\0"sv, ARCHIVE_FILTER_XZ}}};

// A # in the magic stands for any byte.
bool starts_with_magic(std::string_view bytes, std::string_view magic) {
  return std::ranges::equal(bytes.substr(0, magic.size()), magic,
                            [](char byte, char wanted) { return byte == wanted || wanted == '#'; });
}

[[noreturn]] void fail_damaged(const std::string& name, std::string_view compression,
                               bool is_cut_short) {
  fail(ErrorCode::kBadData, "{} is {} that {}", quote(name), compression,
       is_cut_short ? "has been cut short" : "is damaged");
}

// libarchive does not verify gzip's checksums, and zlib's own file functions ignore a member whose
// header is damaged. So this calls zlib for one member after another.
class GzipSource : public ByteSource {
 public:
  GzipSource(std::unique_ptr<ByteSource> packed, std::string name)
      : packed_(std::move(packed)), name_(std::move(name)) {
    constexpr int kGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  GzipSource(const GzipSource&) = delete;
  ~GzipSource() override { inflateEnd(&stream_); }

 private:
  size_t read_more(std::span<char> buffer) override {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_.avail_out = buffer.size();
    while (stream_.avail_out == buffer.size() && has_input()) {
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END) fail_damaged(name_, "gzip", false);
      is_between_members_ = status == Z_STREAM_END;
      if (is_between_members_) inflateReset(&stream_);
    }
    return buffer.size() - stream_.avail_out;
  }

  bool has_input() {
    if (stream_.avail_in != 0) return true;
    stream_.next_in = reinterpret_cast<Bytef*>(chunk_.data());
    stream_.avail_in = packed_->read(chunk_);
    if (stream_.avail_in == 0 && !is_between_members_) fail_damaged(name_, "gzip", true);
    return stream_.avail_in != 0;
  }

  std::unique_ptr<ByteSource> packed_;
  std::string name_;
  std::vector<char> chunk_ = std::vector<char>(kPackedChunkBytes);
  z_stream stream_ = {};
  bool is_between_members_ = false;
};

// Unpacks with libarchive. A zip file is read by its directory, so it must be whole first.
class ArchiveSource : public ByteSource {
 public:
  ArchiveSource(std::unique_ptr<ByteSource> packed, std::string name, Compression compression)
      : packed_(std::move(packed)), name_(std::move(name)), compression_(compression) {
    if (compression.name == "zip") {
      zip_ = packed_->whole();
      const size_t position = find_zipped_file();
      open();
      for (size_t entry = 0; entry <= position; ++entry) next_entry();
    } else {
      open();
      next_entry();
      // libarchive passes on bytes that it does not recognise as they are.
      if (archive_filter_code(archive_.get(), 0) != compression.filter) fail_unpacking();
    }
  }

 private:
  void open() {
    archive_.reset(archive_read_new());
    position_ = 0;
    archive_read_set_callback_data(archive_.get(), this);
    archive_read_set_read_callback(archive_.get(), on_read);
    if (zip_) {
      archive_read_support_format_zip_seekable(archive_.get());
      archive_read_set_seek_callback(archive_.get(), on_seek);
    } else {
      archive_read_support_filter_by_code(archive_.get(), compression_.filter);
      archive_read_support_format_raw(archive_.get());
      archive_read_support_format_empty(archive_.get());
    }
    if (archive_read_open1(archive_.get()) != ARCHIVE_OK) fail_unpacking();
  }

  // Returns null after the last entry.
  archive_entry* next_entry() {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status < ARCHIVE_WARN) fail_unpacking();
    is_empty_ = status == ARCHIVE_EOF;
    return is_empty_ ? nullptr : entry;
  }

  // Returns the position of the one entry that is not a folder or hidden.
  size_t find_zipped_file() {
    std::vector<std::string> names;
    size_t found = 0;
    open();
    for (size_t position = 0; archive_entry* entry = next_entry(); ++position) {
      // A name that the locale cannot spell is null.
      const char* spelt = archive_entry_pathname(entry);
      const std::string path = spelt == nullptr ? "?" : spelt;
      if (path == "[Content_Types].xml" || path == "mimetype")
        fail(ErrorCode::kBadData, "{} is a spreadsheet; export it as CSV", quote(name_));
      if (archive_entry_is_encrypted(entry) != 0)
        fail(ErrorCode::kBadData, "{} is zip that needs a password", quote(name_));
      const std::string base = std::filesystem::path(path).filename();
      if (archive_entry_filetype(entry) == AE_IFDIR || base.find_first_of("._") == 0) continue;
      names.push_back(quote(path));
      found = position;
    }
    if (names.size() == 1) return found;
    const size_t count = names.size();
    names.resize(std::min<size_t>(count, 5));
    fail(ErrorCode::kBadData,
         "{} is zip that holds {} files{}{}; unpack it, and name those to read", quote(name_),
         count, count == 0 ? "" : ", such as ", join(names));
  }

  size_t read_more(std::span<char> buffer) override {
    const la_ssize_t count =
        is_empty_ ? 0 : archive_read_data(archive_.get(), buffer.data(), buffer.size());
    if (count < 0) fail_unpacking();
    if (count != 0 || zip_) return count;
    // libarchive takes a later stream whose header is damaged for the end of the file. And xz
    // allows zeros at the end, which is what an unfinished download may have in place of its later
    // streams.
    if ((compression_.filter == ARCHIVE_FILTER_XZ && last_packed_byte_ == 0) ||
        std::cmp_not_equal(archive_filter_bytes(archive_.get(), -1), position_) ||
        !packed_->peek(1).empty())
      fail_unpacking();
    return 0;
  }

  [[noreturn]] void fail_unpacking() const {
    if (read_error_) std::rethrow_exception(read_error_);
    fail(ErrorCode::kBadData, "{} is {} that is damaged or has been cut short", quote(name_),
         compression_.name);
  }

  static la_ssize_t on_read(archive* /*reader*/, void* source, const void** bytes) {
    auto& self = *static_cast<ArchiveSource*>(source);
    try {
      const size_t count = self.zip_ ? self.zip_->read_at(self.position_, self.chunk_)
                                     : self.packed_->read(self.chunk_);
      self.position_ += count;
      if (count != 0) self.last_packed_byte_ = self.chunk_[count - 1];
      *bytes = self.chunk_.data();
      return static_cast<la_ssize_t>(count);
    } catch (...) {
      self.read_error_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  static la_int64_t on_seek(archive* /*reader*/, void* source, la_int64_t offset, int whence) {
    auto& self = *static_cast<ArchiveSource*>(source);
    if (whence == SEEK_SET) self.position_ = 0;
    if (whence == SEEK_END) self.position_ = self.zip_.value_or(Extent()).size;
    return static_cast<la_int64_t>(self.position_ += offset);
  }

  std::unique_ptr<ByteSource> packed_;
  std::string name_;
  Compression compression_;
  std::optional<Extent> zip_;
  uint64_t position_ = 0;  // In the packed bytes.
  std::vector<char> chunk_ = std::vector<char>(kPackedChunkBytes);
  std::exception_ptr read_error_;
  char last_packed_byte_ = 0;
  bool is_empty_ = false;
  std::unique_ptr<archive, int (*)(archive*)> archive_{nullptr, archive_read_free};
};

}  // namespace

std::unique_ptr<ByteSource> decompressed(std::unique_ptr<ByteSource> source,
                                         const std::string& name) {
  constexpr size_t kLongestMagic = 10;
  const std::string start(source->peek(kLongestMagic));
  for (const Compression& compression : kCompressions) {
    if (!starts_with_magic(start, compression.magic)) continue;
    if (compression.name == "gzip") return std::make_unique<GzipSource>(std::move(source), name);
    return std::make_unique<ArchiveSource>(std::move(source), name, compression);
  }
  // Browsers unpack a download and keep its name, so text is welcome under any name.
  const std::string_view promised = compression_named_by(name);
  if (promised.empty() || !source->extent()) return source;
  constexpr size_t kTellingBytes = 64;
  const std::string_view first = source->peek(kTellingBytes);
  const auto is_binary = [](char c) { return c == 0 || (c > '\x03' && c < '\t'); };
  if (first.size() < kLongestMagic || std::ranges::any_of(first, is_binary))
    fail_damaged(name, promised, first.size() < kLongestMagic);
  return source;
}

std::string_view compression_named_by(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(std::string(name));
  for (const Compression& compression : kCompressions) {
    if (lower.ends_with(compression.extension)) return compression.name;
  }
  return "";
}

}  // namespace flotilla
