#pragma once

namespace flotilla {

// A free port that the system gives to nobody else while this lives. A server that asks
// for it by number can still listen on it.
class ReservedPort {
 public:
  ReservedPort();
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;
  ~ReservedPort();

  int number() const { return number_; }

 private:
  int socket_;
  int number_ = 0;
};

}  // namespace flotilla
