#include "formats/records/row_codec.h"

#include <array>
#include <protozero/varint.hpp>

#include "core/error.h"

namespace headrace {
namespace {

[[noreturn]] void refuse_row() { throw Error("a row of the index is malformed; delete the index"); }

}  // namespace

RowWriter& RowWriter::add(std::int64_t number) {
  std::array<char, protozero::max_varint_length> varint{};
  bytes.append(varint.data(),
               protozero::add_varint_to_buffer(varint.data(), protozero::encode_zigzag64(number)));
  return *this;
}

RowWriter& RowWriter::add_text(std::string_view text) {
  add(std::ssize(text)).bytes.append(text);
  return *this;
}

std::int64_t RowReader::number() {
  try {
    const char* next = rest_.data();
    const std::uint64_t value = protozero::decode_varint(&next, next + rest_.size());
    rest_.remove_prefix(next - rest_.data());
    return protozero::decode_zigzag64(value);
  } catch (const protozero::exception&) {
    refuse_row();
  }
}

std::int64_t RowReader::count(std::int64_t most) {
  const std::int64_t value = number();
  if (value < 0 || value > most) refuse_row();
  return value;
}

std::string_view RowReader::text() {
  const std::int64_t length = count(INT64_MAX);
  if (length > std::ssize(rest_)) refuse_row();
  const std::string_view value = rest_.substr(0, length);
  rest_.remove_prefix(length);
  return value;
}

}  // namespace headrace
