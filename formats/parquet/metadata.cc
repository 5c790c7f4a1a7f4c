#include "formats/parquet/metadata.h"

#include <fmt/format.h>
#include <thrift/protocol/TCompactProtocol.h>
#include <thrift/transport/TBufferTransports.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/limits.h"

namespace headrace::parquet {
namespace {

namespace protocol = apache::thrift::protocol;
using apache::thrift::transport::TMemoryBuffer;
using apache::thrift::transport::TTransportException;

// Reads Thrift's compact form. The numbers of the fields below are those of parquet.thrift.
class ThriftReader {
 public:
  // No text or list can be longer than all the bytes, so that is the most that Thrift may allocate.
  explicit ThriftReader(std::string_view bytes)
      : size_(static_cast<std::int32_t>(std::min<std::size_t>(bytes.size(), INT32_MAX))),
        buffer_(std::make_shared<TMemoryBuffer>(
            reinterpret_cast<std::uint8_t*>(const_cast<char*>(bytes.data())), size_,
            TMemoryBuffer::OBSERVE, std::make_shared<apache::thrift::TConfiguration>(INT32_MAX))),
        in_(buffer_, size_ + 1, size_ + 1) {}

  std::int64_t position() const { return size_ - buffer_->available_read(); }

  // Calls `visit` with the number of each field of a struct. A field that it does not read is
  // skipped.
  template <typename Visit>
  void fields(const Visit& visit) {
    take(protocol::T_STRUCT);
    std::string name;
    in_.readStructBegin(name);
    for (std::int16_t id = 0; in_.readFieldBegin(name, type_, id), type_ != protocol::T_STOP;) {
      visit(id);
      if (type_ != protocol::T_STOP) in_.skip(type_);
    }
    in_.readStructEnd();
  }

  template <typename Visit>
  void items(const Visit& visit) {
    take(protocol::T_LIST);
    protocol::TType type{};
    std::uint32_t count = 0;
    for (in_.readListBegin(type, count); count > 0; --count) {
      type_ = type;
      visit();
    }
  }

  // From 0 to `most`.
  std::int64_t count(std::int64_t most = INT32_MAX) {
    const std::int64_t value = integer();
    if (value < 0 || value > most) refuse_damage("a number in its metadata is out of range");
    return value;
  }

  std::int64_t integer() {
    if (type_ == protocol::T_BYTE) return value_of(protocol::T_BYTE, &Protocol::readByte);
    if (type_ == protocol::T_I32) return value_of(protocol::T_I32, &Protocol::readI32);
    return value_of(protocol::T_I64, &Protocol::readI64);
  }

  bool flag() { return value_of<bool>(protocol::T_BOOL, &Protocol::readBool); }
  std::string text() { return value_of(protocol::T_STRING, &Protocol::readBinary); }

 private:
  using Protocol = protocol::TCompactProtocolT<TMemoryBuffer>;

  void take(protocol::TType type) {
    if (std::exchange(type_, protocol::T_STOP) != type)
      refuse_damage("a field of its metadata has the wrong type");
  }

  template <typename T>
  T value_of(protocol::TType type, std::uint32_t (Protocol::*read)(T&)) {
    take(type);
    T value{};
    (in_.*read)(value);
    return value;
  }

  std::int32_t size_;
  std::shared_ptr<TMemoryBuffer> buffer_;
  Protocol in_;
  protocol::TType type_ = protocol::T_STRUCT;  // Of the next value, or T_STOP once it is read.
};

constexpr std::int64_t kMostOffset = std::int64_t{1} << 56;

void note_converted_type(std::int64_t number, ValueType& type) {
  constexpr std::int64_t kFirstUnsigned = 11;  // Then come 16, 32 and 64 bits, and the signed four.
  if (number == 0 || number == 4 || number == 19) type.logical = Logical::text;
  if (number == 1 || number == 2) type.logical = Logical::map;
  if (number == 3) type.logical = Logical::list;
  if (number == 5) type.logical = Logical::decimal;
  if (number < kFirstUnsigned || number >= kFirstUnsigned + 8) return;
  type.logical = Logical::integer;
  type.bits = 8 << (number - kFirstUnsigned) % 4;
  type.is_signed = number >= kFirstUnsigned + 4;
}

void read_logical_type(ThriftReader& in, ValueType& type) {
  in.fields([&](int kind) {
    if (kind == 1 || kind == 4 || kind == 12) type.logical = Logical::text;
    if (kind == 2) type.logical = Logical::map;
    if (kind == 3) type.logical = Logical::list;
    if (kind == 15) type.logical = Logical::float16;
    if (kind != 5 && kind != 10) return;
    type.logical = kind == 5 ? Logical::decimal : Logical::integer;
    in.fields([&](int id) {
      if (id == 1) (kind == 5 ? type.scale : type.bits) = in.count();
      if (id == 2 && kind == 10) type.is_signed = in.flag();
    });
  });
}

SchemaElement read_element(ThriftReader& in) {
  SchemaElement element;
  bool has_name = false;
  in.fields([&](int id) {
    if (id == 1) element.type.physical = static_cast<Physical>(in.count(7));
    if (id == 2) element.type.fixed_bytes = in.count();
    if (id == 3) element.repetition = static_cast<Repetition>(in.count(2));
    if (id == 4) element.name = in.text();
    if (id == 5) element.child_count = in.count();
    if (id == 6) note_converted_type(in.integer(), element.type);
    if (id == 7) element.type.scale = std::clamp<std::int64_t>(in.integer(), 0, INT32_MAX);
    if (id == 10) read_logical_type(in, element.type);
    element.is_leaf |= id == 1;
    has_name |= id == 4;
  });
  if (!has_name) refuse_damage("a column has no name");
  element.is_leaf &= element.child_count == 0;
  return element;
}

void read_chunk_metadata(ThriftReader& in, Chunk& chunk) {
  std::int64_t dictionary_offset = 0;
  in.fields([&](int id) {
    if (id == 4) chunk.codec = in.count();
    if (id == 5) chunk.value_count = in.count(kMostOffset);
    if (id == 6) chunk.unpacked_bytes = in.count(kMostOffset);
    if (id == 7) chunk.pages.size = in.count(kMostOffset);
    if (id == 9) chunk.pages.offset = in.count(kMostOffset);
    if (id == 11) dictionary_offset = in.integer();
  });
  // Some writers put 0 there for none.
  if (dictionary_offset > 0 && dictionary_offset < chunk.pages.offset)
    chunk.pages.offset = dictionary_offset;
}

Chunk read_chunk(ThriftReader& in) {
  Chunk chunk;
  bool has_metadata = false;
  in.fields([&](int id) {
    if (id == 1 && !in.text().empty())
      throw SampleError("it keeps its columns in other files, which is not supported");
    if (id == 3) read_chunk_metadata(in, chunk);
    if (id == 4) chunk.offset_index.offset = in.count(kMostOffset);
    if (id == 5) chunk.offset_index.size = in.count();
    if (id == 8) throw SampleError("it uses encryption, which is not supported");
    has_metadata |= id == 3;
  });
  if (!has_metadata) refuse_damage("a column chunk has no metadata");
  return chunk;
}

void read_group(ThriftReader& in, Footer& footer) {
  RowGroup group;
  in.fields([&](int id) {
    if (id == 1) in.items([&] { group.chunks.push_back(read_chunk(in)); });
    if (id == 3) group.row_count = in.count();
  });
  if (group.row_count > 0) footer.groups.push_back(std::move(group));
}

void read_key_and_value(ThriftReader& in, Footer& footer) {
  std::string key;
  in.fields([&](int id) {
    if (id == 1) key = in.text();
    if (id == 2 && key == "huggingface") footer.hugging_face = in.text();
  });
}

Footer parse_footer(std::string_view bytes) try {
  Footer footer;
  ThriftReader in(bytes);
  std::int64_t rows_left = 0;
  in.fields([&](int id) {
    if (id == 2) {
      in.items([&] {
        if (std::ssize(footer.schema) == limits::kParquetColumns)
          throw SampleError(fmt::format("it has over {} columns", limits::kParquetColumns));
        footer.schema.push_back(read_element(in));
      });
    }
    if (id == 3) rows_left = in.count(kMostOffset);
    if (id == 4) in.items([&] { read_group(in, footer); });
    if (id == 5) in.items([&] { read_key_and_value(in, footer); });
  });
  const auto leaves = std::ranges::count(footer.schema, true, &SchemaElement::is_leaf);
  for (const RowGroup& group : footer.groups) {
    if (std::ssize(group.chunks) != leaves) refuse_damage("a row group does not fit its schema");
    rows_left -= group.row_count;
  }
  if (rows_left > 0) refuse_damage("its row groups lack some of its rows");
  return footer;
} catch (const apache::thrift::TException&) {
  refuse_damage("its footer cannot be parsed");
}

void read_page_details(ThriftReader& in, int kind, PageHeader& header) {
  constexpr int kData = 5;
  constexpr int kDataV2 = 8;
  in.fields([&](int id) {
    if (id == 1) header.value_count = in.count();
    if (id == (kind == kDataV2 ? 4 : 2)) header.encoding = in.count();
    if (kind == kData && id == 3) header.definition_encoding = in.count();
    if (kind == kData && id == 4) header.repetition_encoding = in.count();
    if (kind != kDataV2) return;
    if (id == 3) header.row_count = in.count();
    if (id == 5) header.definition_bytes = in.count();
    if (id == 6) header.repetition_bytes = in.count();
    if (id == 7) header.is_compressed = in.flag();
  });
}

}  // namespace

void refuse_damage(std::string_view what) {
  throw SampleError(fmt::format("the Parquet file is damaged: {}", what));
}

std::int64_t ValueType::width() const {
  return std::array{1, 4, 8, 12, 4, 8, 0, fixed_bytes}.at(static_cast<std::size_t>(physical));
}

Footer Footer::read(const ByteSource& file) {
  // A file ends in its footer, the footer's length, and the magic. One read usually has them all.
  constexpr std::int64_t kEndBytes = 8;
  constexpr std::int64_t kUsualBytes = 64 << 10;
  std::string end;
  const auto read_end = [&](std::int64_t size) {
    end.resize(size);
    file.read(file.size - size, std::as_writable_bytes(std::span(end)));
  };
  read_end(std::min(file.size, kUsualBytes));
  if (end.ends_with("PARE")) throw SampleError("it uses encryption, which is not supported");
  if (end.starts_with("version https://git-lfs"))
    throw SampleError("it is only a pointer of Git LFS; run `git lfs pull`");
  if (file.size < kEndBytes + 4 || !end.ends_with("PAR1"))
    throw SampleError("it does not end in PAR1, so it is not Parquet or is cut short");
  std::uint32_t length = 0;
  std::memcpy(&length, &end[end.size() - kEndBytes], sizeof(length));
  if (length > file.size - kEndBytes) refuse_damage("its footer is longer than the file");
  if (length > limits::kParquetFooterBytes)
    throw SampleError(fmt::format("its footer has over {} bytes", limits::kParquetFooterBytes));
  if (length + kEndBytes > std::ssize(end)) read_end(length + kEndBytes);
  return parse_footer(std::string_view(end).substr(end.size() - kEndBytes - length, length));
}

std::optional<PageHeader> PageHeader::parse(std::string_view bytes) try {
  PageHeader header;
  ThriftReader in(bytes);
  in.fields([&](int id) {
    if (id == 1) header.kind = static_cast<Kind>(in.count(3));
    if (id == 2) header.unpacked_bytes = in.count();
    if (id == 3) header.stored_bytes = in.count();
    if (id == 4) header.checksum = static_cast<std::uint32_t>(in.integer());
    if (id == 5 || id == 7 || id == 8) read_page_details(in, id, header);
  });
  header.header_bytes = in.position();
  return header;
} catch (const TTransportException&) {
  return std::nullopt;
} catch (const protocol::TProtocolException& error) {
  if (error.getType() == protocol::TProtocolException::SIZE_LIMIT) return std::nullopt;
  refuse_damage("a page's header cannot be parsed");
} catch (const apache::thrift::TException&) {
  refuse_damage("a page's header cannot be parsed");
}

std::vector<PageStart> parse_offset_index(std::string_view bytes) try {
  std::vector<PageStart> pages;
  ThriftReader in(bytes);
  const auto read_page = [&] {
    PageStart page;
    in.fields([&](int id) {
      if (id == 1) page.offset = in.count(kMostOffset);
      if (id == 3) page.row = in.count();
    });
    if (!pages.empty() && (page.offset <= pages.back().offset || page.row < pages.back().row))
      refuse_damage("its offset index is out of order");
    pages.push_back(page);
  };
  in.fields([&](int id) {
    if (id == 1) in.items(read_page);
  });
  return pages;
} catch (const apache::thrift::TException&) {
  refuse_damage("its offset index cannot be parsed");
}

}  // namespace headrace::parquet
