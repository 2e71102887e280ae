#pragma once

#include "flotilla/trainer/data/tables/table_library.h"

namespace flotilla {

// Does TableLibrary::open.
std::unique_ptr<TableFile> open_table_file(int descriptor, uint64_t offset, uint64_t size,
                                           TableEncoding encoding);

}  // namespace flotilla
