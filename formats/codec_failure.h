#pragma once

#include <cerrno>
#include <string>
#include <string_view>

#include "core/error.h"

// Decides whether the file or the machine is at fault when a codec library fails. Several libraries
// report a failed allocation as damage to the file, but `malloc` sets `errno` to ENOMEM under all
// of them.
namespace headrace {

// Call it before calling the library, so that an earlier ENOMEM is not taken for a new one.
inline void forget_earlier_failures() { errno = 0; }

// Throws MachineError if memory ran out, and SampleError otherwise. `subject` starts the message,
// as in "cannot decode the PNG".
[[noreturn]] inline void fail_in_codec(std::string_view subject, std::string_view reason) {
  if (errno == ENOMEM) throw MachineError(std::string(subject) + ": out of memory");
  throw SampleError(std::string(subject).append(": ").append(reason));
}

}  // namespace headrace
