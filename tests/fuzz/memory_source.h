#pragma once

#include <cstdlib>
#include <string_view>

#include "formats/records/archive_input.h"

namespace headrace {

// A read outside `data` is a finding.
inline ByteSource source_in_memory(std::string_view data) {
  return {"file", std::ssize(data), 512, [data](std::int64_t offset, std::span<std::byte> to) {
            if (offset < 0 || offset + to.size() > data.size()) std::abort();
            data.copy(reinterpret_cast<char*>(to.data()), to.size(), offset);
          }};
}

}  // namespace headrace
