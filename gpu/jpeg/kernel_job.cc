#include "gpu/jpeg/kernel_job.h"

#include <algorithm>

namespace headrace::gpu {
namespace {

// A round that changes nothing costs only its launch. Of the guesses in 4:2:0 photos, which take
// longest to fall into step, 1 in 100 needs more than 6 chunks.
constexpr int kGuessRounds = 12;
// If no guess falls into step, one thread reads the whole scan. This bounds the time that takes.
constexpr std::size_t kLargestGuessedScanBytes = 16 << 20;

constexpr std::array kJpegKernels = {Kernel::jpeg_tables, Kernel::jpeg_guess,   Kernel::jpeg_join,
                                     Kernel::jpeg_marks,  Kernel::jpeg_huffman, Kernel::jpeg_idct,
                                     Kernel::jpeg_colour};

bool suits_guessing(const jpeg::BaselineFile& file) {
  // If all components have the same codes, nothing tells a guess which of them it is in.
  const jpeg::Frame& frame = file.frame();
  return file.layout().scan.size() <= kLargestGuessedScanBytes &&
         (frame.component_count == 1 || frame.codes.pair_count > 1);
}

}  // namespace

KernelJob::KernelJob(jpeg::BaselineFile& file, Region region)
    : file_(file),
      grid_(file.layout()),
      task_{file.frame(), jpeg::Window::of(file.frame(), region, grid_.spacing())},
      pieces_(grid_.pieces(task_.window.x.mcus, task_.window.y.mcus, 1)) {
  task_.run_count = static_cast<std::int32_t>(pieces_.size());
}

std::unique_ptr<KernelJob> KernelJob::make(const BaselineRegion& source, BufferPool& scratch,
                                           BufferPool& device) {
  jpeg::BaselineFile& file = *source.file;
  std::unique_ptr<KernelJob> job(new KernelJob(file, source.region));
  const bool guesses = file.known_index() == nullptr && suits_guessing(file);
  if (!(guesses ? job->use_whole_scan(scratch) : job->use_index(file.index(scratch), scratch)))
    return nullptr;
  job->take_working_memory(device);
  return job;
}

bool KernelJob::use_index(const jpeg::CropIndex& index, BufferPool& scratch) {
  std::optional<jpeg::Excerpt> excerpt = jpeg::Excerpt::of(file_.layout(), index, pieces_, scratch);
  if (!excerpt) return false;
  excerpt_ = std::move(excerpt->bytes);
  runs_ = std::move(excerpt->runs);
  return true;
}

bool KernelJob::use_whole_scan(BufferPool& scratch) {
  scan_ = jpeg::UnstuffedScan::of(file_.layout(), scratch);
  if (!scan_) return false;
  std::int32_t first_mcu = 0;
  for (const auto& [bit, end_bit, mcu_count] : scan_->intervals) {
    const auto chunks = static_cast<std::int32_t>((end_bit - bit + kChunkBits - 1) / kChunkBits);
    interval_of_chunk_.insert(interval_of_chunk_.end(), chunks, task_.interval_count++);
    intervals_.push_back(
        {bit, end_bit, task_.chunk_count, chunks, first_mcu, static_cast<std::int32_t>(mcu_count)});
    task_.chunk_count += chunks;
    first_mcu += intervals_.back().mcu_count;
  }
  task_.mcu_columns = static_cast<std::int32_t>(file_.layout().mcu_columns());
  task_.mark_spacing = grid_.spacing();
  task_.mark_columns = static_cast<std::int32_t>(grid_.columns());
  task_.first_restart_mark = static_cast<std::int32_t>(grid_.restart_place(1));

  std::uint32_t first_block = 0;
  for (const jpeg::Piece& piece : pieces_) {
    const auto blocks = static_cast<std::uint32_t>(piece.mcu_count * task_.frame.codes.block_count);
    runs_.push_back(
        {intervals_[piece.restart].bit, intervals_.back().end_bit, first_block, blocks});
    mark_of_run_.push_back(piece.restart > 0 ? -1 : static_cast<std::int32_t>(piece.from));
    first_block += blocks;
  }
  return true;
}

void KernelJob::take_working_memory(BufferPool& device) {
  // The same list first adds up the sizes, and then hands out the addresses.
  const auto for_arrays = [&](const auto& visit) {
    visit(task_.blocks, runs_.back().first_block + runs_.back().block_count);
    visit(task_.lookups, thread_count(Kernel::jpeg_tables));
    visit(task_.summaries, task_.chunk_count);
    visit(task_.exits, 2 * task_.chunk_count);
    for (int component = 0; component < task_.frame.component_count; ++component)
      visit(task_.planes[component], jpeg::kBlockSize * task_.window.block_count(component));
  };
  for_arrays([&]<typename T>(T*& /*array*/, std::int64_t count) {
    working_bytes_ += Table::padded(count * std::int64_t{sizeof(T)});
  });
  working_memory_ = device.take(working_bytes_);
  std::byte* next = working_memory_.get();
  for_arrays([&]<typename T>(T*& array, std::int64_t count) {
    array = reinterpret_cast<T*>(next);
    next += Table::padded(count * std::int64_t{sizeof(T)});
  });
}

std::int64_t KernelJob::thread_count(Kernel kernel) const {
  const jpeg::Window& window = task_.window;
  switch (kernel) {
    case Kernel::jpeg_tables:
      return 2 * task_.frame.codes.pair_count << kLookupBits;
    case Kernel::jpeg_join:
      return task_.interval_count;
    case Kernel::jpeg_huffman:
      return task_.run_count;
    case Kernel::jpeg_idct:
      return window.block_count(0) + window.block_count(1) + window.block_count(2);
    case Kernel::jpeg_colour:
      return std::int64_t{window.x.pixels.size()} *
             ((window.y.pixels.size() + kColourRows - 1) / kColourRows);
    default:
      return task_.chunk_count;
  }
}

// A reader loads two words ahead of a symbol, and the last symbol may end a word past the end.
std::span<const std::uint8_t> KernelJob::bytes() const {
  const jpeg::UnstuffedBytes& bytes = scan_ ? scan_->bytes : excerpt_;
  return {bytes.data(), static_cast<std::size_t>(bytes.size) + 4 * sizeof(std::uint32_t)};
}

std::int64_t KernelJob::upload_bytes() const {
  return Upload::size_of(bytes()) + Upload::size_of(runs_) + Upload::size_of(intervals_) +
         Upload::size_of(interval_of_chunk_) + Upload::size_of(mark_of_run_) +
         Table::padded(sizeof(task_));
}

std::int64_t KernelJob::findings_bytes() const {
  const std::size_t marks = scan_ ? grid_.mark_count() : 0;
  return Table::padded(static_cast<std::int64_t>(sizeof(JpegVerdict) + marks * sizeof(FoundMark)));
}

const JpegTask* KernelJob::add_to(Upload& upload, std::byte* findings, std::byte* pixels) {
  task_.words = reinterpret_cast<const std::uint32_t*>(upload.add(bytes()));
  task_.runs = upload.add(runs_);
  task_.intervals = upload.add(intervals_);
  task_.interval_of_chunk = upload.add(interval_of_chunk_);
  task_.mark_of_run = upload.add(mark_of_run_);
  task_.verdict = reinterpret_cast<JpegVerdict*>(findings);
  task_.marks = reinterpret_cast<FoundMark*>(findings + sizeof(JpegVerdict));
  task_.pixels = reinterpret_cast<std::uint8_t*>(pixels);
  return upload.add(std::span<const JpegTask>(&task_, 1));
}

bool KernelJob::read_findings(const std::byte* findings) {
  const JpegVerdict verdict = *reinterpret_cast<const JpegVerdict*>(findings);
  if (scan_) {
    const std::span found(reinterpret_cast<const FoundMark*>(findings + sizeof(JpegVerdict)),
                          verdict.is_damaged == 0 ? grid_.mark_count() : 0);
    new_index_.emplace().reserve(found.size());
    for (const auto& [bit, dc] : found) new_index_->push_back({bit, dc[0], dc[1], dc[2]});
  }
  return verdict.is_damaged == 0 && verdict.has_failed == 0;
}

void KernelJob::keep_index() {
  if (!new_index_->empty()) scan_->count_zeros_in(*new_index_, grid_);
  file_.keep_index(*std::exchange(new_index_, std::nullopt));
}

KernelBatch::KernelBatch(std::span<const Image> images, BufferPool& pinned, BufferPool& device,
                         Stream& stream, std::vector<Buffer>& held)
    : offsets_{0} {
  std::array<Grid<JpegShare>, kJpegKernels.size()> grids;
  std::int64_t upload_bytes = 0;
  for (const Image& image : images) {
    held.push_back(image.job->working_memory());
    offsets_.push_back(offsets_.back() + image.job->findings_bytes());
    upload_bytes += image.job->upload_bytes();
    for (std::size_t stage = 0; stage < grids.size(); ++stage) {
      grids[stage].add(
          {}, (image.job->thread_count(kJpegKernels[stage]) + kBlockThreads - 1) / kBlockThreads);
    }
  }
  for (const Grid<JpegShare>& grid : grids) upload_bytes += grid.size_bytes();
  on_device_ = held.emplace_back(device.take(offsets_.back()));
  on_host_ = held.emplace_back(pinned.take(offsets_.back()));

  Upload upload(pinned, device, upload_bytes, held);
  for (std::size_t index = 0; index < images.size(); ++index) {
    const auto [job, pixels] = images[index];
    const JpegTask* task = job->add_to(upload, on_device_.get() + offsets_[index], pixels);
    for (Grid<JpegShare>& grid : grids) grid.tasks()[index].task = task;
  }
  for (std::size_t stage = 0; stage < grids.size(); ++stage) {
    Launch launch = grids[stage].add_to(upload, kJpegKernels[stage]);
    const int rounds = launch.kernel == Kernel::jpeg_guess ? kGuessRounds : 1;
    for (; launch.block_count > 0 && launch.round < rounds; ++launch.round)
      launches_.push_back(launch);
  }
  upload.send(stream);
}

void KernelBatch::launch(Stream& stream) const {
  for (const Launch& launch : launches_) stream.launch(launch);
  stream.copy(on_host_.get(), on_device_.get(), offsets_.back());
}

}  // namespace headrace::gpu
