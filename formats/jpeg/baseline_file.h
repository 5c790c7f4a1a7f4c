#pragma once

#include <optional>
#include <span>
#include <string>

#include "formats/image/image_decoder.h"
#include "formats/jpeg/index_cache.h"
#include "kernels/jpeg/lanes.h"

namespace headrace::jpeg {

// A JPEG that our own decoders may read: it has a Layout, and its data ends cleanly. Whatever they
// refuse is left to libjpeg, which gives the same pixels wherever both succeed.
class BaselineFile {
 public:
  // The file and the options' cache and counters must outlive this object.
  BaselineFile(std::span<const std::uint8_t> file, Layout layout, const DecodeOptions& options);
  BaselineFile(const BaselineFile&) = delete;
  BaselineFile& operator=(const BaselineFile&) = delete;

  const Layout& layout() const { return layout_; }
  const Frame& frame() const { return frame_; }

  // The file's index if the cache has it, or else null. It is empty for a damaged file.
  const CropIndex* known_index();
  // Takes an index that was just built, and offers it to the cache.
  void keep_index(CropIndex index);

  // The rest find the marks first, on the CPU, if they are not known.
  const CropIndex& index(BufferPool& pool);
  // As in ImageSource.
  bool read_bands(Region region, BufferPool& pool, const BandSink& sink);
  // Returns nothing if the file is damaged, or if the cutout would hold nearly all of the image.
  std::optional<JpegCutout> cut(Region wanted, BufferPool& pool);

 private:
  const LaneDecoder& lanes();
  void count(const char* counter) const;

  std::span<const std::uint8_t> file_;
  Layout layout_;
  Frame frame_;
  CropIndexCache* cache_;  // Null if no index is kept.
  Counters* counters_;
  std::string hash_;  // Empty until the cache has been asked.
  SharedCropIndex index_;
  std::optional<LaneDecoder> lanes_;
};

}  // namespace headrace::jpeg
