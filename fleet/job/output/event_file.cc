#include "flotilla/fleet/job/output/event_file.h"

#include <bit>
#include <chrono>

#include "flotilla/proto/events.pb.h"
#include "flotilla/trainer/data/schema/cell.h"

namespace flotilla::job {
namespace {

// The CRC-32C of the bytes, masked as the TFRecord format has it.
uint32_t masked_checksum(std::string_view bytes) {
  constexpr uint32_t kPolynomial = 0x82f63b78;
  constexpr uint32_t kMask = 0xa282ead8;
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * kPolynomial);
  }
  return std::rotr(~crc, 15) + kMask;
}

// A record is its length and then its message, each followed by its checksum.
std::string framed(proto::BoardEvent event) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  event.set_wall_time(std::chrono::duration<double>(now).count());
  const std::string message = event.SerializeAsString();
  const uint64_t length = message.size();
  std::string record;
  for (const std::string_view part : {bytes_of_value(length), std::string_view(message)})
    record.append(part).append(bytes_of_value(masked_checksum(part)));
  return record;
}

}  // namespace

std::string event_file_head() {
  proto::BoardEvent event;
  event.set_file_version("brain.Event:2");
  return framed(event);
}

std::string event_bytes(const Json& record) {
  proto::BoardEvent event;
  event.set_step(number_at<int64_t>(record, "examples").value_or(0));
  const auto add = [&](const std::string& tag, const Json& value) {
    if (!value.is_number()) return;
    proto::BoardEvent::Scalar& scalar = *event.mutable_summary()->add_scalars();
    scalar.set_tag(tag);
    scalar.set_value(value.get<float>());
  };
  add(record["kind"] == "epoch" ? "loss/epoch" : "loss/training", record["loss"]);
  add("loss/holdout", record.value("holdout_loss", Json()));
  add("speed/examples_per_second", record.value("examples_per_second", Json()));
  for (const std::string source : {"holdout", "eval"}) {
    const Json metrics = record.value(source, Json::object());
    for (const auto& [key, value] : metrics.items()) {
      if (!key.ends_with("rows")) add(fmt::format("{}/{}", source, key), value);
    }
  }
  return framed(event);
}

}  // namespace flotilla::job
