#include "flotilla/deploy/serving/lost_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace flotilla::serving {
namespace {

std::atomic<int64_t> pages_lost_so_far = 0;
size_t page_bytes = 0;

void replace_lost_page(int number, siginfo_t* fault, void* /*context*/) {
  auto* address = static_cast<std::byte*>(fault->si_addr);
  std::byte* page = address - reinterpret_cast<uintptr_t>(address) % page_bytes;
  ++pages_lost_so_far;
  if (fault->si_code == BUS_ADRERR &&
      mmap(page, page_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
          MAP_FAILED)
    return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void survive_lost_pages() {
  page_bytes = getpagesize();
  struct sigaction action = {};
  action.sa_sigaction = replace_lost_page;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

int64_t lost_page_count() { return pages_lost_so_far; }

}  // namespace flotilla::serving
