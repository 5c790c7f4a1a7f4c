#include "formats/jpeg/baseline_file.h"

#include "core/counters.h"
#include "core/hash.h"
#include "formats/jpeg/find_marks.h"
#include "formats/jpeg/splice.h"
#include "formats/jpeg/unstuffed.h"
#include "kernels/jpeg/bands.h"

namespace headrace::jpeg {
namespace {

// Longer runs cost less to start, and shorter ones share the work more evenly among the lanes.
constexpr std::int64_t kMarksInRun = 2;

}  // namespace

BaselineFile::BaselineFile(std::span<const std::uint8_t> file, Layout layout,
                           const DecodeOptions& options)
    : file_(file),
      layout_(std::move(layout)),
      frame_(layout_.frame()),
      cache_(options.crop_indexes),
      counters_(options.counters) {
  if (cache_ != nullptr && cache_->is_off()) cache_ = nullptr;
}

const CropIndex* BaselineFile::known_index() {
  if (cache_ != nullptr && hash_.empty()) {
    // Indexes are found by the file's content, so a file that has changed never gets a stale one.
    hash_ = Hasher().add_bytes(std::as_bytes(file_)).hex();
    index_ = cache_->find(hash_);
    if (index_ && !index_->empty()) count("crops_spliced");
  }
  return index_.get();
}

void BaselineFile::keep_index(CropIndex index) {
  index_ = std::make_shared<const CropIndex>(std::move(index));
  if (cache_ != nullptr && cache_->keep(hash_, index_)) count("crop_indexes_built");
}

const CropIndex& BaselineFile::index(BufferPool& pool) {
  if (known_index() == nullptr) keep_index(find_marks(layout_, lanes(), pool));
  return *index_;
}

const LaneDecoder& BaselineFile::lanes() {
  if (!lanes_) lanes_.emplace(frame_.codes);
  return *lanes_;
}

void BaselineFile::count(const char* counter) const {
  if (counters_ != nullptr) counters_->add(counter);
}

bool BaselineFile::read_bands(Region region, BufferPool& pool, const BandSink& sink) {
  if (index(pool).empty()) return false;
  const Grid grid(layout_);
  const Window window = Window::of(frame_, region, grid.spacing());
  const std::optional<Excerpt> excerpt =
      Excerpt::of(layout_, *index_, grid.pieces(window.x.mcus, window.y.mcus, kMarksInRun), pool);
  return excerpt &&
         decode_bands(frame_, lanes(), window, excerpt->bytes.data(), excerpt->runs, pool, sink);
}

std::optional<JpegCutout> BaselineFile::cut(Region wanted, BufferPool& pool) {
  const Region region = cuttable_region(layout_, wanted);
  if (16 * region.width * region.height > 15 * layout_.width * layout_.height ||
      index(pool).empty())
    return std::nullopt;
  return splice(layout_, frame_.codes, *index_, region, pool);
}

}  // namespace headrace::jpeg
