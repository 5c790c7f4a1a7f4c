#include "gpu/launch/launch_batch.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "gpu/kernels/sweep_kernel.h"
#include "gpu/launch/upload.h"

// A launch for each sample would cost more than the work on a small image, and the samples of a
// batch differ in size. So operators only record a task for each sample, and one launch runs all
// the tasks of a kind. Each task gets as many blocks of threads as it needs. The tasks are uploaded
// in one copy, with their tables and an array that tells each block which task it belongs to.
//
// For example, a block of the converting kernel handles 128 * 16 = 2048 elements. Three samples of
// 5000, 100 and 3000 elements thus need 3, 1 and 2 blocks. Their `first_block` is 0, 3 and 4, and
// `task_of_block` is {0, 0, 0, 1, 2, 2}. Block 5 finds that it is the second block of task 2, and
// converts that sample's elements 2048 to 2999.
//
// `enqueue` queues the work in this order: JPEG decoding and uploads of decoded images, renders,
// conversions, expressions, and then sweeps. A sample's sweeps may depend on one another, so the
// first sweeps of all samples share one launch, the second ones the next, and so on.
namespace headrace::gpu {
namespace {

// Stands in for an image's decoder. `read` decodes nothing: it chooses the route and allocates
// device memory, and the pixels arrive there before the kernel that reads them runs.
class DeferredImage final : public ImageDecoder {
 public:
  DeferredImage(JpegRouter& router, DecodeJob& job) : router_(router), job_(job) {}

  Extent extent() const override { return job_.on_cpu->extent(); }
  DType dtype() const override { return job_.on_cpu->dtype(); }
  int orientation() const override { return job_.on_cpu->orientation(); }
  ImageView read(Region region, BufferPool& pool) override {
    return router_.prepare(job_, region, pool);
  }

 private:
  JpegRouter& router_;
  DecodeJob& job_;
};

std::int64_t blocks_for(std::int64_t elements) {
  constexpr std::int64_t kBlockElements = std::int64_t{kBlockThreads} * kConvertElements;
  return (elements + kBlockElements - 1) / kBlockElements;
}

ConvertTask make_convert_task(const std::byte* from, DType from_dtype, const Tensor& to) {
  ConvertTask task{.from = from,
                   .to = to.buffer().get(),
                   .elements = to.shape().elements(),
                   .from_dtype = from_dtype,
                   .to_dtype = to.dtype()};
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(task.from) | reinterpret_cast<std::uintptr_t>(task.to);
  // A plain copy moves 8 bytes at a time if the addresses and the size allow it.
  if (from_dtype == to.dtype() && (addresses | to.size_bytes()) % sizeof(std::uint64_t) == 0) {
    task.elements = to.size_bytes() / size_of(DType::uint64);
    task.from_dtype = task.to_dtype = DType::uint64;
  }
  return task;
}

}  // namespace

void LaunchBatch::convert(std::size_t index, const Tensor& from, const Tensor& to) {
  if (to.size_bytes() > 0) samples_[index].conversion = {from, to};
}

void LaunchBatch::evaluate(std::size_t index, Evaluation evaluation) {
  if (evaluation.output.size_bytes() > 0) samples_[index].evaluation = std::move(evaluation);
}

void LaunchBatch::sweep(std::size_t index, const Sweep& sweep, std::span<const std::byte> table) {
  samples_[index].sweeps.push_back({sweep, {table.begin(), table.end()}});
}

Tensor LaunchBatch::scratch(std::size_t index, DType dtype, const Shape& shape) {
  return samples_[index].scratch.emplace_back(context_.device.take(dtype, shape));
}

std::unique_ptr<ImageDecoder> LaunchBatch::take_over(std::size_t index,
                                                     std::unique_ptr<ImageDecoder> decoder,
                                                     GpuDecoder choice) {
  DecodeJob& job = samples_[index].decode.emplace(DecodeJob{std::move(decoder), choice});
  return std::make_unique<DeferredImage>(context_.jpeg, job);
}

void LaunchBatch::render(std::size_t index, const ImageRecipe& recipe, ImageSource& source,
                         const ImageView& target) {
  SampleWork& sample = samples_[index];
  const Sampling sampling = read_source(recipe, source, scratch_);
  // The hybrid and CPU routes are mostly work for the host, so they run now, on this sample's
  // thread. The other two take the batch's images together.
  const auto takes = [&](JpegRoute route) {
    return sample.decode && sample.decode->route == route;
  };
  if (takes(JpegRoute::hybrid) || takes(JpegRoute::cpu))
    context_.jpeg.finish(*sample.decode, scratch_);
  sample.renders.push_back(make_render_job(recipe, sampling, target));
}

bool LaunchBatch::has_blocking_work() const {
  return std::ranges::any_of(samples_, [](const SampleWork& sample) {
    return sample.awaits_decode(JpegRoute::hardware) || sample.awaits_decode(JpegRoute::cpu) ||
           sample.has_new_index();
  });
}

void LaunchBatch::do_blocking_work(const Attempt& attempt) {
  std::vector<DecodeJob*> for_engine;
  std::size_t last_for_engine = 0;
  for (std::size_t index = 0; index < samples_.size(); ++index) {
    if (!samples_[index].awaits_decode(JpegRoute::hardware)) continue;
    for_engine.push_back(&*samples_[index].decode);
    last_for_engine = index;
  }
  if (!for_engine.empty())
    attempt(last_for_engine, [&] { context_.jpeg.try_together(for_engine); });
  for (std::size_t index = 0; index < samples_.size(); ++index) {
    SampleWork& sample = samples_[index];
    if (sample.has_new_index()) {
      const std::shared_ptr<KernelJob> job = std::move(sample.decode->kernels);
      attempt(index, [&] { job->keep_index(); });
    }
    if (!sample.awaits_decode(JpegRoute::hardware) && !sample.awaits_decode(JpegRoute::cpu))
      continue;
    attempt(index, [&] { context_.jpeg.finish(*sample.decode, scratch_); });
    if (!sample.decode->is_done) sample.renders.clear();
  }
}

void LaunchBatch::enqueue_decodes(Stream& stream, std::vector<Buffer>& held) {
  std::vector<KernelBatch::Image> for_kernels;
  for (const SampleWork& sample : samples_) {
    if (sample.renders.empty() || !sample.decode) continue;
    const DecodeJob& job = *sample.decode;
    std::byte* pixels = job.pixels.buffer().get();
    held.insert(held.end(), {job.pixels.buffer(), job.staged.buffer()});
    if (job.route == JpegRoute::cpu)
      stream.copy(pixels, job.staged.buffer().get(), job.staged.size_bytes());
    if (job.route == JpegRoute::hybrid) stream.wait(job.ready);
    if (job.route == JpegRoute::kernels) for_kernels.push_back({job.kernels.get(), pixels});
  }
  if (for_kernels.empty()) return;
  KernelBatch batch(for_kernels, context_.pinned, context_.device, stream, held);
  batch.launch(stream);
  kernel_batch_ = std::move(batch);
}

void LaunchBatch::enqueue(Stream& stream, std::vector<Buffer>& held) {
  if (is_transfer_) return enqueue_transfers(stream);
  for (const SampleWork& sample : samples_) {
    for (const Tensor& tensor : sample.scratch) held.push_back(tensor.buffer());
  }
  enqueue_decodes(stream, held);
  for (const Launch& launch : {stage_renders(stream, held), stage_conversions(stream, held)}) {
    if (launch.block_count > 0) stream.launch(launch);
  }
  enqueue_evaluations(stream, held);
  for (std::size_t number = 0; enqueue_sweeps(number, stream, held);) ++number;
}

bool LaunchBatch::enqueue_sweeps(std::size_t number, Stream& stream, std::vector<Buffer>& held) {
  std::vector<const SweepJob*> jobs;
  Grid<SweepTask> grid;
  std::int64_t table_bytes = 0;
  for (const SampleWork& sample : samples_) {
    if (number >= sample.sweeps.size()) continue;
    const SweepJob& job = *jobs.emplace_back(&sample.sweeps[number]);
    grid.add({job.sweep}, (job.sweep.rows * job.sweep.columns + kBlockThreads - 1) / kBlockThreads);
    table_bytes += Upload::size_of(job.table);
  }
  if (jobs.empty()) return false;
  Upload upload(context_.pinned, context_.device, table_bytes + grid.size_bytes(), held);
  for (std::size_t index = 0; index < jobs.size(); ++index)
    grid.tasks()[index].sweep.table = upload.add(jobs[index]->table);
  stream.launch(grid.finish(Kernel::sweep, upload, stream));
  return true;
}

// All samples of a stage run the same program, so it is uploaded once. Each sample also gets a
// flag, which the kernel sets if it divides an integer by zero. The flags are copied back only if
// the program has such a division.
void LaunchBatch::enqueue_evaluations(Stream& stream, std::vector<Buffer>& held) {
  Grid<ExpressionTask> grid;
  std::vector<std::size_t> indices;
  std::vector<StridedView> views;
  for (std::size_t index = 0; index < samples_.size(); ++index) {
    if (!samples_[index].evaluation) continue;
    const auto& [program, inputs, output] = *samples_[index].evaluation;
    const std::int64_t elements = output.shape().elements();
    grid.add({.output = output.buffer().get(),
              .elements = elements,
              .instruction_count = std::ssize(program->body)},
             blocks_for(elements));
    indices.push_back(index);
    views.insert(views.end(), inputs.begin(), inputs.end());
  }
  if (indices.empty()) return;
  const std::span body(samples_[indices.front()].evaluation->program->body);
  const std::vector<std::int64_t> zeros(samples_.size());
  const std::int64_t flag_bytes = Upload::size_of(zeros);
  Upload upload(context_.pinned, context_.device,
                Upload::size_of(body) + Upload::size_of(views) + flag_bytes + grid.size_bytes(),
                held);
  const Instruction* instructions = upload.add(body);
  const StridedView* inputs = upload.add(views);
  std::int64_t* flags = upload.add(zeros);
  for (std::size_t place = 0; place < indices.size(); ++place) {
    ExpressionTask& task = grid.tasks()[place];
    task.instructions = instructions;
    task.inputs = inputs + place * (views.size() / indices.size());
    task.failed = flags + indices[place];
  }
  stream.launch(grid.finish(Kernel::evaluate, upload, stream));
  if (std::ranges::none_of(body, &Instruction::can_fail)) return;
  const Buffer findings = held.emplace_back(context_.pinned.take(flag_bytes));
  stream.copy(findings.get(), reinterpret_cast<std::byte*>(flags), flag_bytes);
  findings_ = findings;
}

void LaunchBatch::report(const Attempt& attempt) {
  for (std::size_t index = 0, image = 0; index < samples_.size(); ++index) {
    if (findings_ && reinterpret_cast<const std::int64_t*>(findings_.get())[index] != 0)
      attempt(index, [] { throw SampleError(kZeroDivisor); });
    SampleWork& sample = samples_[index];
    if (!kernel_batch_ || !sample.awaits_decode(JpegRoute::kernels)) {
      sample.renders.clear();
    } else if (sample.decode->kernels->read_findings(kernel_batch_->findings(image++))) {
      context_.jpeg.note_done(*sample.decode);
      sample.renders.clear();
    } else {
      sample.decode->route = JpegRoute::cpu;
    }
  }
  kernel_batch_.reset();
}

// Samples that lie side by side in both the source and the destination share one copy.
void LaunchBatch::enqueue_transfers(Stream& stream) const {
  const Conversion* first = nullptr;
  const Conversion* last = nullptr;
  const auto flush = [&] {
    if (first == nullptr) return;
    std::byte* to = first->to.buffer().get();
    stream.copy(to, first->from.buffer().get(),
                last->to.buffer().get() + last->to.size_bytes() - to);
  };
  for (const SampleWork& sample : samples_) {
    if (!sample.conversion) continue;
    const Conversion& next = *sample.conversion;
    if (last == nullptr || !next.from.follows(last->from) || !next.to.follows(last->to)) {
      flush();
      first = &next;
    }
    last = &next;
  }
  flush();
}

Launch LaunchBatch::stage_renders(Stream& stream, std::vector<Buffer>& held) {
  std::vector<const RenderJob*> jobs;
  Grid<RenderTask> grid;
  std::int64_t table_bytes = 0;
  for (const SampleWork& sample : samples_) {
    for (const RenderJob& render : sample.renders) {
      jobs.push_back(&render);
      grid.add(render.task, render.block_count);
      table_bytes += std::ssize(render.table.bytes());
    }
  }
  if (jobs.empty()) return {};
  Upload upload(context_.pinned, context_.device, table_bytes + grid.size_bytes(), held);
  for (std::size_t index = 0; index < jobs.size(); ++index)
    grid.tasks()[index].table = upload.add(jobs[index]->table.bytes());
  return grid.finish(jobs.front()->kernel, upload, stream);
}

Launch LaunchBatch::stage_conversions(Stream& stream, std::vector<Buffer>& held) {
  Grid<ConvertTask> grid;
  // A constant is on the host and the same for every sample, so it is uploaded once.
  const std::byte* constant_on_host = nullptr;
  const std::byte* constant_on_device = nullptr;
  for (const SampleWork& sample : samples_) {
    if (!sample.conversion) continue;
    const auto& [from, to] = *sample.conversion;
    const bool on_host = from.device() == Device::cpu;
    if (on_host && from.buffer().get() != constant_on_host) {
      Upload upload(context_.pinned, context_.device, Upload::size_of(from.bytes()), held);
      constant_on_host = from.buffer().get();
      constant_on_device = upload.add(from.bytes());
      upload.send(stream);
    }
    const ConvertTask task =
        make_convert_task(on_host ? constant_on_device : from.buffer().get(), from.dtype(), to);
    grid.add(task, blocks_for(task.elements));
  }
  if (grid.tasks().empty()) return {};
  Upload upload(context_.pinned, context_.device, grid.size_bytes(), held);
  return grid.finish(Kernel::convert, upload, stream);
}

std::int64_t LaunchBatch::scratch_bytes() const {
  std::int64_t bytes = 0;
  for (const SampleWork& sample : samples_) {
    for (const Tensor& tensor : sample.scratch) bytes += tensor.size_bytes();
    if (!sample.renders.empty() && sample.decode) {
      const DecodeJob& job = *sample.decode;
      bytes += job.pixels.size_bytes() + job.staged.size_bytes();
      if (job.kernels) bytes += job.kernels->working_bytes() + 2 * job.kernels->upload_bytes();
    }
    for (const RenderJob& render : sample.renders)
      bytes += 2 * std::ssize(render.table.bytes());  // Pinned, and on the device.
  }
  return bytes;
}

}  // namespace headrace::gpu
