#pragma once

#include <string>
#include <string_view>
#include <vector>

// What readers.webdataset stores of a shard. A row is a sample's key, the offset and the size of
// each output's member, and, if one is missing, the fields that the sample has.
namespace headrace {

inline constexpr const char* kKeyField = "__key__";

// By an entry of `ext`, or a member's field.
bool is_label_field(const std::string& field);
bool is_text_field(const std::string& field);

struct TarFindings {
  // An empty text gives those of a shard that has not been scanned.
  static TarFindings parse(std::string_view text);
  std::string serialize() const;

  bool is_unchecked = false;  // Its members are where DALI's index says.
  // A `1` for each output that some sample has, and then for each name of the filter.
  std::string seen{};
  std::string fields{};  // Some of those that its samples have, for a message.
};

}  // namespace headrace
