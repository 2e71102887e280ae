#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/files/file_listing.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/tables/table_library.h"

namespace flotilla {

// A stream can be read only once, so it becomes a file, and from then on is read like any other.
DataFiles DataFiles::from_arrow_stream(ArrowArrayStream* stream) {
  if (stream == nullptr) fail_argument("the Arrow stream is null");
  const TableLibrary& library = table_library();
  File file = make_spool_file();
  try {
    library.copy_stream(stream, file.descriptor());
  } catch (const std::runtime_error& error) {
    fail(ErrorCode::kBadData, "cannot take the table in memory: {}", printable(error.what()));
  }
  const std::string path(kTableInMemory);
  DataFiles files{{path}};
  files.listing = std::make_shared<FileListing>(files.paths, files.paths);
  const Extent copy = Extent::of_whole(std::move(file));
  files.listing->set_copy(path, copy);
  files.listing->versions().expect_hash(path, hash_whole_extent(copy), /*is_piped=*/false);
  return files;
}

}  // namespace flotilla
