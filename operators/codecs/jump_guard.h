#pragma once

#include <array>
#include <csetjmp>
#include <cstdio>
#include <string>

#include "core/error.h"

namespace headrace {

// Turns the longjmp that a C codec expects of its error handler into a SampleError.
class JumpGuard {
 public:
  explicit JumpGuard(const char* subject) : subject_(subject) {}

  // `calls` must hold nothing with a destructor, since a failure jumps over it.
  template <typename Calls>
  void run(const Calls& calls) {
    if (setjmp(target_) != 0) throw SampleError(std::string(subject_) + ": " + reason_.data());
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
