#include "flotilla/runtime/program/stored_names.h"

#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

void StoredNames::reserve(const Program& program, const std::string& prefix) {
  const MutexLock lock(mutex_);
  int64_t& in_program = ProgramAccess::edit(program).name_counters[prefix];
  in_program = std::max(in_program, counters_[prefix]);
  counters_[prefix] = in_program + 1;
}

StoredNames::Counters StoredNames::counters() const {
  const MutexLock lock(mutex_);
  return counters_;
}

void StoredNames::set_counters(Counters counters) {
  const MutexLock lock(mutex_);
  counters_ = std::move(counters);
}

uint64_t StoredNames::next_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace flotilla
