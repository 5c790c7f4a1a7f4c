#include "formats/jpeg/stored_crop_index.h"

#include "core/binary/capnp_message.h"
#include "formats/jpeg/stored_crop_index.capnp.h"

namespace headrace {
namespace {

constexpr Envelope kCropEnvelope{"\x89HRCROPS", "crop index", 1};

}  // namespace

std::string StoredCropIndex::serialize() const {
  return write_message<stored::CropIndex>(kCropEnvelope, [&](stored::CropIndex::Builder out) {
    out.setFileHash(as_data(file_hash));
    out.setMarks(as_data(marks));
  });
}

std::optional<StoredCropIndex> StoredCropIndex::parse(std::string_view file) {
  return read_cached_message<stored::CropIndex>(
      kCropEnvelope, file, [](stored::CropIndex::Reader in) {
        return StoredCropIndex{to_string(in.getFileHash()), to_string(in.getMarks())};
      });
}

}  // namespace headrace
