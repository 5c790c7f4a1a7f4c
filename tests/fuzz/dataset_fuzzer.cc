// The first byte chooses one of the parsers of users' data, and the rest is its input.

#include <algorithm>

#include "core/error.h"
#include "formats/audio/audio_decoder.h"
#include "formats/image/image_decoder.h"
#include "formats/records/coco_annotations.h"
#include "formats/records/csv.h"
#include "formats/records/example_message.h"
#include "formats/records/file_list.h"
#include "formats/records/npy.h"
#include "formats/records/row_expression.h"
#include "formats/records/shard_format.h"
#include "formats/records/token_files.h"
#include "formats/video/frame_images.h"
#include "formats/video/scan.h"
#include "storage/patterns.h"
#include "tests/fuzz/memory_source.h"

using namespace headrace;

namespace {

constexpr std::int64_t kMostPixels = 1 << 16;

void index_shard(const ShardKind& kind, std::string_view data) {
  const ByteSource source = source_in_memory(data);
  kind.members_from_index(data.substr(0, data.find('\0')), source);
  for (const ShardIndex::Member& member : kind.find_members(source, {})) {
    if (member.offset < 0 || member.size < 0 || member.size > source.size - member.offset)
      std::abort();
  }
}

void index_tokens(std::string_view data) {
  const ByteSource source = source_in_memory(data);
  const auto ignore = [](Document /*document*/) {};
  const std::optional<TokenLayout> layout = TokenLayout::from_header(source);
  layout ? find_documents(source, *layout, 0, ignore) : read_megatron_index(source, 12, ignore);
}

void evaluate(std::string_view text) {
  const RowExpression expression("where", text);
  std::vector<Cell> cells(expression.names().size());
  for (std::size_t index = 0; index < cells.size(); index += 2) cells[index] = {index, "text"};
  expression.holds_for(cells);
}

void decode_image(std::span<const std::uint8_t> file, PixelKind kind, DType dtype) {
  BufferPool pool;
  const auto image = upright(open_image(file, {false, kMostPixels, kind, dtype}));
  const ImageView view = image->read({0, 0, image->extent().width, image->extent().height}, pool);
  std::vector<double> row(view.extent.width * view.extent.channels);
  for (std::int64_t y = 0; y < view.extent.height; ++y) view.load_row(y, row);
}

void unpack_array(std::string_view file) {
  const NpyLayout layout = NpyLayout::parse(file, std::ssize(file));
  Tensor tensor = Tensor::zeros(layout.dtype, layout.shape);
  layout.unpack(file.substr(layout.data_offset), tensor);
}

// Its first frames, through the stored form of the index.
void decode_video(std::string_view file) {
  const video::VideoIndex index = video::scan_video(source_in_memory(file), true).index;
  const video::VideoIndex section = video::VideoIndex::parse(index.sections(4).front().serialize());
  const video::ClipPlan plan({section},
                             {{section.end_frame() - 1, 0}, false, !index.sound.packets.empty()});
  const auto view = [&](video::ByteSpan bytes) { return file.substr(bytes.offset, bytes.size); };
  const std::string bytes = plan.pack(view);
  const auto clip = video::PackedClip::parse(bytes);
  BufferPool pool;
  video::IdleDecoders idle;
  for (const auto& image : decode_images(clip, DType::uint8, idle, pool))
    image->read({0, 0, image->extent().width, image->extent().height}, pool);
  if (!index.sound.packets.empty()) plan.sound(view, pool);
}

void parse(std::uint8_t parser, std::span<const std::uint8_t> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (parser == 'i') decode_image(bytes, PixelKind::rgb, DType::uint8);
  if (parser == 'g') decode_image(bytes, PixelKind::gray, DType::uint16);
  if (parser == 'm') decode_image(bytes, PixelKind::indices, DType::uint8);
  if (BufferPool pool; parser == 's') decode_sound(text, {}, pool);
  if (parser == 'v') decode_video(text);
  if (parser == 'n') unpack_array(text);
  if (parser == 't') index_shard(tar_kind(), text);
  if (parser == 'r') index_shard(tfrecord_kind(), text);
  if (parser == 'k') index_tokens(text);
  if (parser == 'w') evaluate(text);
  if (parser == 'e') parse_example(text);
  if (parser == 'j') CocoAnnotations::parse(std::string(text), "coco", true);
  if (parser == 'l') parse_file_list(std::string(text), "list", ListColumns::label_and_times);
  if (parser == 'b' && text.size() < 64) expand_braces(std::string(text));
  if (parser != 'c') return;
  CsvRows rows(text, "table", CsvRows::Quotes::enclose_cells);
  for (std::vector<std::string> cells; rows.next(cells);) {
    if (cells.size() != rows.header().size()) std::abort();
  }
}

}  // namespace

// libsndfile 1.2.0 loses 6 KB when an Ogg's Vorbis header is damaged.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): LeakSanitizer's name.
extern "C" const char* __lsan_default_suppressions() { return "leak:libvorbis.so"; }

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    if (size > 0) parse(data[0], {data + 1, size - 1});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
