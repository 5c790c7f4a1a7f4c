#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace headrace {

// The marks of one JPEG file, packed as formats/jpeg/crop_index.h says.
struct StoredCropIndex {
  std::string file_hash{};
  std::string marks{};

  std::string serialize() const;
  // Returns nothing if the bytes are damaged or come from a later release. That is no error, since
  // the index can be built again.
  static std::optional<StoredCropIndex> parse(std::string_view file);
};

}  // namespace headrace
