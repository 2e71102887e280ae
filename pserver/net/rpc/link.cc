#include "flotilla/pserver/net/rpc/link.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

constexpr const char* kSessionMethod = "/flotilla.ParameterServer/Session";
constexpr const char* kPulseMethod = "/flotilla.ParameterServer/Pulse";
constexpr const char* kHealthMethod = "/grpc.health.v1.Health/Check";
constexpr const char* kKeyMetadata = "flotilla-link";
constexpr const char* kUnresolvedHint = "; its name does not resolve";
constexpr double kHeartbeatSeconds = 0.25;
constexpr double kQuietSeconds = 1;
constexpr double kPulseSeconds = 2;  // After this, a new connection is quicker than TCP's next try.
constexpr double kRedialSeconds = 0.02;
constexpr double kLeastGreetingSeconds = 10;

// A server that is just going away also takes a connection and drops it, but not for this long.
constexpr double kRebuffSeconds = 1.5;

// With this many unread, reading pauses and flow control holds the peer back.
constexpr size_t kMostUnreadMessages = 4;

// Why a peer that is there will not talk to us, by gRPC's account of a failed connection.
std::optional<std::string> rebuff_in(const std::string& error, bool has_tls) {
  const auto says = [&](const char* words) { return absl::StrContains(error, words); };
  if (says("Peer name")) {
    return "has a certificate that is not for that host; see FLOTILLA_TLS_SERVER_NAME";
  }
  if (says("andshake")) {
    return "failed the TLS handshake: its certificate is not trusted by FLOTILLA_TLS_CA or has "
           "expired, or it does not use TLS";
  }
  if (!says("Socket closed") && !says("reset by peer") && !says("Broken pipe")) return std::nullopt;
  return has_tls ? "dropped the TLS connection: it does not trust the certificate in "
                   "FLOTILLA_TLS_CERT, or that has expired"
                 : "dropped the connection: if it uses TLS, this process needs a certificate too";
}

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

Link::Link(int id, Route route, grpc::CompletionQueue& queue)
    : id_(id), key_(random_secret()), dialler_(new Dialler{std::move(route), &queue}) {
  dial();
}

Link::Link(int id, const Link& session)
    : id_(id),
      purpose_(Purpose::kPulse),
      key_(session.key_),
      dialler_(new Dialler{session.dialler_->route.parallel(), session.dialler_->queue}) {
  dial();
}

// gRPC gives "ipv4:host:port" or "ipv6:%5Bhost%5D:port". The port of a caller says nothing.
std::string Link::peer() const {
  const std::string uri = accepted_ && started_ ? accepted_->context.peer() : "";
  const size_t first = uri.find(':') + 1;
  return absl::StrReplaceAll(uri.substr(first, uri.rfind(':') - first), {{"%5B", ""}, {"%5D", ""}});
}

bool Link::is_quiet() const {
  return is_open_session() && heard_ && seconds_since_read_ > kQuietSeconds;
}

bool Link::heed(const Link& other) {
  if (other.purpose_ != Purpose::kPulse || other.ended_ || other.key_ != key_) return false;
  if (other.heard_) seconds_since_sign_ = std::min(seconds_since_sign_, other.seconds_since_read_);
  return true;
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
  if (inbox_.size() < kMostUnreadMessages) {
    seconds_since_read_ += seconds_passed;
    seconds_since_sign_ += seconds_passed;
  }
  if (purpose_ != Purpose::kHealthCheck) seconds_since_write_ += seconds_passed;
  if (accepted_ && !assembler_.is_trusting()) seconds_as_stranger_ += seconds_passed;
  if (purpose_ == Purpose::kPulse && seconds_since_read_ > kPulseSeconds) {
    close();
  } else if (seconds_since_read_ > 2 * timeout_seconds + kPulseSeconds) {
    end("can be reached again, but the connection to it has not recovered");
  } else if (seconds_since_sign_ > timeout_seconds) {
    end(heard_ ? fmt::format("has been silent for {} s", timeout_seconds)
               : fmt::format("did not answer within {} s{}", timeout_seconds,
                             dialler_ ? dialler_->hint : ""));
  } else if (seconds_as_stranger_ > std::max(timeout_seconds, kLeastGreetingSeconds)) {
    end("never said who it is");
  } else if (dialler_ && dialler_->next_try && seconds_since_read_ > *dialler_->next_try) {
    dial();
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

// A call that waited for the channel would never say why it cannot connect.
void Link::dial() {
  const std::shared_ptr<grpc::Channel> channel = dialler_->route.channel();
  if (!channel) {
    dialler_->hint = kUnresolvedHint;
    dialler_->next_try = seconds_since_read_;
    return;
  }
  if (dialler_->hint == kUnresolvedHint) dialler_->hint.clear();
  dialler_->next_try.reset();
  dialled_ = std::make_unique<Dialled>();
  dialled_->context.AddMetadata(kKeyMetadata, key_);
  const char* method = purpose_ == Purpose::kPulse ? kPulseMethod : kSessionMethod;
  dialled_->stream =
      grpc::GenericStub(channel).PrepareCall(&dialled_->context, method, dialler_->queue);
  dialled_->stream->StartCall(begin(start_done_));
}

void Link::take_call() {
  const std::string& method = accepted_->context.method();
  const auto& metadata = accepted_->context.client_metadata();
  if (const auto key = metadata.find(kKeyMetadata); key != metadata.end())
    key_.assign(key->second.begin(), key->second.end());
  if (method != kSessionMethod)
    purpose_ = method == kPulseMethod ? Purpose::kPulse : Purpose::kHealthCheck;
  if (purpose_ == Purpose::kHealthCheck && method != kHealthMethod) {
    finish_call({grpc::StatusCode::UNIMPLEMENTED, ""});
  } else {
    read();
  }
}

void Link::finish_call(const grpc::Status& status) {
  accepted_->stream.Finish(status, begin(finished_));
}

// gRPC's own health service would add threads that poll, and every step would pass through them.
void Link::answer_health_check() {
  grpc::Slice bytes;
  proto::HealthRequest request;
  if (!incoming_.DumpToSingleSlice(&bytes).ok() ||
      !request.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size())) ||
      (!request.service().empty() && request.service() != "flotilla.ParameterServer")) {
    finish_call({grpc::StatusCode::NOT_FOUND, "there is no such service"});
    return;
  }
  proto::HealthAnswer answer;
  answer.set_status(proto::HealthAnswer::SERVING);
  const grpc::Slice reply(answer.SerializeAsString());
  accepted_->stream.WriteAndFinish({&reply, 1}, {}, grpc::Status::OK, begin(finished_));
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
  std::optional<Message> message;
  for (const grpc::Slice& slice : slices) {
    std::span<const std::byte> bytes = std::as_bytes(std::span(slice.begin(), slice.size()));
    while (!bytes.empty()) {
      if (message) fail(ErrorCode::kBadData, "two messages in one frame");
      message = assembler_.consume(bytes);
    }
  }
  if (message) inbox_.push_back({id_, std::move(message)});
}

void Link::end(std::string loss, bool is_refusal) {
  if (std::exchange(ended_, true)) return;
  if (purpose_ == Purpose::kSession)
    inbox_.push_back({id_, std::nullopt, std::move(loss), seconds_since_read_, is_refusal});
  if (dialled_) dialled_->context.TryCancel();
  if (accepted_ && started_) accepted_->context.TryCancel();
}

void Link::on_started(bool ok) {
  started_ = ok;
  if (!ok && dialled_ && !ended_) {
    dialled_->stream->Finish(&dialled_->status, begin(dial_failed_));
  } else if (!ok) {
    end("could not be reached");
  } else if (accepted_ && ended_) {
    accepted_->context.TryCancel();
  } else if (accepted_) {
    take_call();
  } else {
    read();
    write();
  }
}

void Link::on_dial_failed(bool /*ok*/) {
  dialler_->next_try = seconds_since_read_ + kRedialSeconds;
  const std::string error = dialled_->status.error_message();
  const std::optional<std::string> rebuff = rebuff_in(error, dialler_->route.has_tls());
  if (!rebuff) {
    dialler_->first_rebuff.reset();
    dialler_->hint.clear();
    dialler_->route.look_up_again();
    return;
  }
  dialler_->hint = "; it " + *rebuff;
  if (!dialler_->first_rebuff) dialler_->first_rebuff = seconds_since_read_;
  // Without TLS it may be a proxy whose server has yet to start.
  if (dialler_->route.has_tls() && seconds_since_read_ > *dialler_->first_rebuff + kRebuffSeconds)
    end(*rebuff, true);
}

void Link::on_read(bool ok) {
  reading_ = false;
  if (ended_) return;
  if (!ok) {
    end(heard_ ? "broke the connection" : "closed the connection without answering");
    return;
  }
  heard_ = true;
  seconds_since_read_ = seconds_since_sign_ = 0;
  if (purpose_ == Purpose::kHealthCheck) {
    answer_health_check();
    return;
  }
  try {
    if (purpose_ == Purpose::kSession) unpack();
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
