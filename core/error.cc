#include "core/error.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <new>
#include <system_error>

#include "core/system/secrets.h"

namespace headrace {

Error::Error(std::string_view message) : std::runtime_error(without_secrets(message)) {}

// Lists the errors that are not the machine's fault, so that an unlisted one counts as the
// machine's and can never make the error policy drop a good sample.
bool is_machine_errno(int number) {
  constexpr std::array kOfRequest = {ENOENT,    ENOTDIR,      EACCES, EPERM,  EISDIR,
                                     ELOOP,     ENAMETOOLONG, EINVAL, EEXIST, EROFS,
                                     ENOTEMPTY, EXDEV,        ENXIO,  EILSEQ};
  return std::ranges::count(kOfRequest, number) == 0;
}

FaultOwner owner_of(const std::exception& error) {
  if (dynamic_cast<const SampleError*>(&error) != nullptr) return FaultOwner::sample;
  if (dynamic_cast<const MachineError*>(&error) != nullptr) return FaultOwner::machine;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return FaultOwner::machine;
  if (const auto* system = dynamic_cast<const std::system_error*>(&error)) {
    const std::error_code code = system->code();
    const bool is_errno =
        code.category() == std::generic_category() || code.category() == std::system_category();
    if (is_errno && is_machine_errno(code.value())) return FaultOwner::machine;
  }
  return FaultOwner::job;
}

}  // namespace headrace
