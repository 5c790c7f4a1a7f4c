#pragma once

#include <cerrno>
#include <string>
#include <string_view>

#include "core/error.h"

// Whose fault it is when a codec library fails. Several of them report a failed allocation as
// damage to the file, but `malloc` leaves ENOMEM in `errno` under all of them.
namespace headrace {

// Call it before the library.
inline void forget_earlier_failures() { errno = 0; }

// `subject` is such as "cannot decode the PNG".
[[noreturn]] inline void fail_in_codec(std::string_view subject, std::string_view reason) {
  if (errno == ENOMEM) throw MachineError(std::string(subject) + ": out of memory");
  throw SampleError(std::string(subject).append(": ").append(reason));
}

}  // namespace headrace
