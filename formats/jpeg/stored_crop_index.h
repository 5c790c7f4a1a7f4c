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
  // Nothing for bytes that are damaged or from a later release, since it can be made again.
  static std::optional<StoredCropIndex> parse(std::string_view file);
};

}  // namespace headrace
