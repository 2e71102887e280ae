#pragma once

namespace flotilla {

// Reserves a free TCP port. While the object lives, the system gives that port to nobody who asks
// for any free port. A server that asks for it by number can still listen on it.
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
