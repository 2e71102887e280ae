// Keeps the process alive if a mapped file is cut short, as `cp` does to a file that it writes
// over.
#pragma once

#include <cstdint>

namespace flotilla::serving {

// From now on, a page that its file no longer has reads as zeros, and is counted.
void survive_lost_pages();

// Whatever was computed while this number rose must be thrown away.
int64_t lost_page_count();

}  // namespace flotilla::serving
