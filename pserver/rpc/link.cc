#include "flotilla/pserver/rpc/link.h"

#include <grpcpp/channel.h>

#include "flotilla/runtime/fail.h"

namespace flotilla {
namespace {

constexpr const char* kMethod = "/flotilla.ParameterServer/Session";
constexpr double kHeartbeatSeconds = 0.25;

// With this many unread, reading pauses and flow control holds the peer back.
constexpr size_t kMostUnreadMessages = 4;

// The buffer shares the frame's memory.
grpc::ByteBuffer to_buffer(const Frame& frame) {
  using Owner = std::shared_ptr<const void>;
  std::vector<grpc::Slice> slices;
  slices.reserve(frame.runs.size());
  for (const std::span<const std::byte> run : frame.runs) {
    slices.emplace_back(
        const_cast<std::byte*>(run.data()), run.size(),
        [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(frame.owner));
  }
  if (slices.empty()) slices.emplace_back();
  return {slices.data(), slices.size()};
}

}  // namespace

void Link::Completion::operator()(bool ok) const {
  --link->operations_;
  (link->*handler)(ok);
}

Link::Link(int id, grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue)
    : id_(id), accepted_(std::make_unique<Accepted>()) {
  service.RequestCall(&accepted_->context, &accepted_->stream, &queue, &queue, begin(start_done_));
}

Link::Link(int id, const std::shared_ptr<grpc::Channel>& channel, grpc::CompletionQueue& queue)
    : id_(id), dialled_(std::make_unique<Dialled>()) {
  dialled_->context.set_wait_for_ready(true);
  dialled_->stream = grpc::GenericStub(channel).PrepareCall(&dialled_->context, kMethod, &queue);
  dialled_->stream->StartCall(begin(start_done_));
}

void Link::send(Message message) {
  if (ended_) return;
  for (Frame& frame : to_frames(std::move(message))) outbox_.push_back(std::move(frame));
  write();
}

std::optional<LinkEvent> Link::take_event() {
  if (inbox_.empty()) return std::nullopt;
  LinkEvent event = std::move(inbox_.front());
  inbox_.pop_front();
  read();
  return event;
}

void Link::keep_alive(double seconds_passed, double timeout_seconds) {
  if (!is_open()) return;
  if (inbox_.size() < kMostUnreadMessages) seconds_since_read_ += seconds_passed;
  seconds_since_write_ += seconds_passed;
  if (seconds_since_read_ > timeout_seconds) {
    end(heard_ ? fmt::format("has been silent for {} s", timeout_seconds)
               : fmt::format("did not answer within {} s", timeout_seconds));
  } else if (seconds_since_write_ > kHeartbeatSeconds && outbox_.empty() && started_) {
    outbox_.emplace_back();
    write();
  }
}

void Link::close() {
  end({});
  inbox_.clear();
}

void* Link::begin(Completion& completion) {
  ++operations_;
  return &completion;
}

void Link::read() {
  if (!started_ || ended_ || reading_ || inbox_.size() >= kMostUnreadMessages) return;
  reading_ = true;
  if (accepted_) {
    accepted_->stream.Read(&incoming_, begin(read_done_));
  } else {
    dialled_->stream->Read(&incoming_, begin(read_done_));
  }
}

void Link::write() {
  if (!started_ || ended_ || writing_ || outbox_.empty()) return;
  writing_ = true;
  seconds_since_write_ = 0;
  if (accepted_) {
    accepted_->stream.Write(to_buffer(outbox_.front()), begin(write_done_));
  } else {
    dialled_->stream->Write(to_buffer(outbox_.front()), begin(write_done_));
  }
}

void Link::unpack() {
  std::vector<grpc::Slice> slices;
  if (!incoming_.Dump(&slices).ok()) fail(ErrorCode::kBadData, "a frame that cannot be read");
  incoming_.Clear();
  for (const grpc::Slice& slice : slices) {
    std::span<const std::byte> bytes = std::as_bytes(std::span(slice.begin(), slice.size()));
    while (!bytes.empty()) {
      std::optional<Message> message = assembler_.consume(bytes);
      if (message) inbox_.push_back({id_, std::move(message), {}});
    }
  }
}

void Link::end(std::string loss) {
  if (std::exchange(ended_, true)) return;
  inbox_.push_back({id_, std::nullopt, std::move(loss)});
  if (dialled_) dialled_->context.TryCancel();
  if (accepted_ && started_) accepted_->context.TryCancel();
}

void Link::on_started(bool ok) {
  started_ = ok;
  if (!ok) {
    end("could not be reached");
  } else if (accepted_ && (ended_ || accepted_->context.method() != kMethod)) {
    accepted_->context.TryCancel();
    close();
  }
  read();
  write();
}

void Link::on_read(bool ok) {
  reading_ = false;
  if (ended_) return;
  if (!ok) {
    end(heard_ ? "broke the connection" : "closed the connection without answering");
    return;
  }
  heard_ = true;
  seconds_since_read_ = 0;
  try {
    unpack();
  } catch (const std::exception& error) {
    end(fmt::format("sent a message that cannot be used: {}", error.what()));
  }
  read();
}

// A failed write is not reported: the read fails too, after any last words from the peer.
void Link::on_written(bool ok) {
  outbox_.pop_front();
  writing_ = !ok;
  write();
}

}  // namespace flotilla
