#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace headrace {

// A row of a record table is a few numbers and texts, whose meaning only its reader knows. There
// may be billions, so each is as short as its values: a number is a zigzag varint, and a text its
// length and then its bytes.
class RowWriter {
 public:
  RowWriter& add(std::int64_t number);
  RowWriter& add_text(std::string_view text);

  std::string bytes{};
};

// Members throw Error if the row ends too soon.
class RowReader {
 public:
  explicit RowReader(std::string_view bytes) : rest_(bytes) {}

  std::int64_t number();
  // A number from 0 to `most`.
  std::int64_t count(std::int64_t most);
  std::string_view text();
  bool is_over() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

}  // namespace headrace
