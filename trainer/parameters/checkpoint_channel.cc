#include "flotilla/trainer/parameters/checkpoint_channel.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

Restored Restored::from(const Message& answer) {
  const proto::LoadResult& result = answer.envelope.load_result();
  if (!result.damage().empty())
    return {.damage = CheckpointDamage{printable(result.damage()), result.damaged_link()}};
  const proto::PositionReport& report = result.position_report();
  Restored restored{.former = {result.former_positions().begin(), result.former_positions().end()},
                    .is_rejoining = report.number() != 0};
  if (report.has_position()) restored.position = {report.position(), answer.tensors};
  return restored;
}

Message position_report_message(SavedPosition position, int64_t number) {
  Message message{{}, std::move(position.variables)};
  proto::PositionReport& report = *message.envelope.mutable_position_report();
  *report.mutable_position() = std::move(position.head);
  report.set_number(number);
  return message;
}

}  // namespace flotilla
