#include "graph/cache_formats.h"

#include "graph/capnp_message.h"

namespace headrace {
namespace {

constexpr Envelope kIndexEnvelope{"\x89HRINDEX", "index", 1};
constexpr Envelope kCropEnvelope{"\x89HRCROPS", "crop index", 1};
constexpr Envelope kBytesEnvelope{"\x89HRBYTES", "cache entry", 1};

template <typename Root, typename Reader>
auto try_reading(const Envelope& envelope, std::string_view file, const Reader& reader)
    -> std::optional<decltype(reader({}))> {
  if (file.empty()) return std::nullopt;
  try {
    return read_message<Root>(envelope, file, reader);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::string ShardIndex::serialize() const {
  return write_message<stored::ShardIndex>(kIndexEnvelope, [&](stored::ShardIndex::Builder out) {
    out.setVersion(as_data(version));
    auto list = out.initMembers(members.size());
    for (unsigned index = 0; index < members.size(); ++index) {
      list[index].setOffset(members[index].offset);
      list[index].setSize(members[index].size);
      if (!members[index].name.empty()) list[index].setName(as_data(members[index].name));
    }
  });
}

std::optional<ShardIndex> ShardIndex::parse(std::string_view file) {
  return try_reading<stored::ShardIndex>(kIndexEnvelope, file, [](stored::ShardIndex::Reader in) {
    ShardIndex index{to_string(in.getVersion())};
    for (const stored::ShardMember::Reader member : in.getMembers())
      index.members.push_back({member.getOffset(), member.getSize(), to_string(member.getName())});
    return index;
  });
}

std::string StoredCropIndex::serialize() const {
  return write_message<stored::CropIndex>(kCropEnvelope, [&](stored::CropIndex::Builder out) {
    out.setFileHash(as_data(file_hash));
    out.setMarks(as_data(marks));
  });
}

std::optional<StoredCropIndex> StoredCropIndex::parse(std::string_view file) {
  return try_reading<stored::CropIndex>(kCropEnvelope, file, [](stored::CropIndex::Reader in) {
    return StoredCropIndex{to_string(in.getFileHash()), to_string(in.getMarks())};
  });
}

std::string CachedBytes::serialize() const {
  return write_message<stored::CachedBytes>(kBytesEnvelope, [&](stored::CachedBytes::Builder out) {
    out.setVersion(as_data(version));
    out.setBytes(as_data(bytes));
  });
}

std::optional<CachedBytes> CachedBytes::parse(std::string_view file) {
  return try_reading<stored::CachedBytes>(kBytesEnvelope, file, [](stored::CachedBytes::Reader in) {
    return CachedBytes{to_string(in.getVersion()), to_string(in.getBytes())};
  });
}

}  // namespace headrace
