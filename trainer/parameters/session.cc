#include "flotilla/trainer/parameters/session.h"

namespace flotilla {

void Session::read(std::optional<int> program, std::span<const DenseRead> dense,
                   std::span<const RowsRead> lookups) {
  const std::lock_guard lock(reading_);
  if (!program) {
    flushed().read(dense, lookups);
    return;
  }
  turn_to(*program);
  exchange_->read(*program, dense, lookups);
}

void Session::finish_step(const StepResult& result) {
  turn_to(result.program);
  exchange_->finish_step(result);
}

Communicator& Session::flushed() {
  exchange_->flush();
  return servers_;
}

void Session::turn_to(int program) {
  if (std::exchange(program_, program) != program) exchange_->flush();
}

const PlacedParameter& RemoteScope::placed(std::string_view name,
                                           std::optional<VarKind> kind) const {
  const auto found = placement.find(name);
  if (found == placement.end() || (kind && found->second.var.kind != kind)) {
    fail_argument(
        "{} is not a parameter of this scope; run each program in the scope that minimize was "
        "given for it",
        quote(name));
  }
  return found->second;
}

}  // namespace flotilla
