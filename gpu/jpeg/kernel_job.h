#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "formats/jpeg/baseline_file.h"
#include "formats/jpeg/unstuffed.h"
#include "gpu/kernels/jpeg_tasks.h"
#include "gpu/launch/upload.h"

namespace headrace::gpu {

// The host's part in decoding one region of a JPEG with our own kernels.
class KernelJob {
 public:
  // Returns null if the file is known to be damaged. It takes the kernels' working memory from
  // `device`. The file must outlive the result.
  static std::unique_ptr<KernelJob> make(const BaselineRegion& source, BufferPool& scratch,
                                         BufferPool& device);

  std::int64_t thread_count(Kernel kernel) const;
  std::int64_t upload_bytes() const;
  // The room for what the host reads back: the verdict, and the marks if they are being found.
  std::int64_t findings_bytes() const;
  const Buffer& working_memory() const { return working_memory_; }
  std::int64_t working_bytes() const { return working_bytes_; }

  // Adds the task and all that it reads to `upload`, and returns its address on the device.
  const JpegTask* add_to(Upload& upload, std::byte* findings, std::byte* pixels);

  // Takes the host's copy of the findings. Returns whether the pixels are right.
  bool read_findings(const std::byte* findings);
  // After that, gives the marks that were found to the file. It may write to the disk cache.
  bool has_new_index() const { return new_index_.has_value(); }
  void keep_index();

 private:
  KernelJob(jpeg::BaselineFile& file, Region region);

  bool use_index(const jpeg::CropIndex& index, BufferPool& scratch);
  bool use_whole_scan(BufferPool& scratch);
  void take_working_memory(BufferPool& device);
  std::span<const std::uint8_t> bytes() const;

  jpeg::BaselineFile& file_;
  jpeg::Grid grid_;
  JpegTask task_;
  std::vector<jpeg::Piece> pieces_;
  std::vector<jpeg::Run> runs_;
  jpeg::UnstuffedBytes excerpt_;
  Buffer working_memory_;
  std::int64_t working_bytes_ = 0;

  // These are set only if the device must find the marks.
  std::optional<jpeg::UnstuffedScan> scan_;
  std::vector<ScanInterval> intervals_;
  std::vector<std::int32_t> interval_of_chunk_;
  std::vector<std::int32_t> mark_of_run_;
  std::optional<jpeg::CropIndex> new_index_;
};

// The launches that decode a batch's JPEGs together.
class KernelBatch {
 public:
  struct Image {
    KernelJob* job = nullptr;
    std::byte* pixels = nullptr;  // Packed RGB, on the device.
  };

  // Queues the upload of all that the kernels read. It adds the memory that they use to `held`.
  KernelBatch(std::span<const Image> images, BufferPool& pinned, BufferPool& device, Stream& stream,
              std::vector<Buffer>& held);

  // Queues the kernels, and the download of their findings. It may be repeated.
  void launch(Stream& stream) const;
  // An image's findings. They are there once the stream has done that.
  const std::byte* findings(std::size_t image) const { return on_host_.get() + offsets_[image]; }

 private:
  std::vector<Launch> launches_;
  std::vector<std::int64_t> offsets_;  // Of each image's findings, and of their end.
  Buffer on_device_;
  Buffer on_host_;
};

}  // namespace headrace::gpu
