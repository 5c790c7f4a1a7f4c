#pragma once

#include <array>
#include <csetjmp>
#include <cstdio>

#include "formats/codec_failure.h"

namespace headrace {

// libjpeg and libpng expect their error handler never to return, and an exception must not unwind
// through C code. So the handler calls `fail`, which jumps back to `run`, and that throws through
// `fail_in_codec`.
class JumpGuard {
 public:
  explicit JumpGuard(const char* subject) : subject_(subject) {}

  // `calls` must not have local objects with destructors, since the jump would skip those.
  template <typename Calls>
  void run(const Calls& calls) {
    forget_earlier_failures();
    if (setjmp(target_) != 0) fail_in_codec(subject_, reason_.data());
    calls();
  }

  [[noreturn]] void fail(const char* reason) {
    std::snprintf(reason_.data(), reason_.size(), "%s", reason);
    std::longjmp(target_, 1);
  }

 private:
  const char* subject_;
  std::jmp_buf target_{};
  std::array<char, 256> reason_{};
};

}  // namespace headrace
