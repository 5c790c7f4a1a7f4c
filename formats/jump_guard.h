#pragma once

#include <array>
#include <csetjmp>
#include <cstdio>

#include "formats/codec_failure.h"

namespace headrace {

// Turns the longjmp that a C codec expects of its error handler into what `fail_in_codec` throws.
class JumpGuard {
 public:
  explicit JumpGuard(const char* subject) : subject_(subject) {}

  // `calls` must hold nothing with a destructor, since a failure jumps over it.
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
