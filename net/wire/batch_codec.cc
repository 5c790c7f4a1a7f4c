#include "net/wire/batch_codec.h"

namespace headrace::net {
namespace {

constexpr std::int64_t kAlignment = 64;

std::int64_t padding_after(std::int64_t bytes) {
  return (kAlignment - bytes % kAlignment) % kAlignment;
}

void append(const Tensor& tensor, Frame& payload) {
  if (tensor.bytes().empty()) return;
  std::int64_t bytes = tensor.size_bytes();
  Buffer start = tensor.buffer();
  if (!payload.empty() && tensor.follows(payload.back())) {
    bytes += payload.back().size_bytes();
    start = payload.back().buffer();
    payload.pop_back();
  }
  payload.emplace_back(DType::uint8, Shape{bytes}, std::move(start));
}

std::int64_t write_batch(const NamedBatch& named, wire::Batch::Builder out, Frame& payload) {
  const Batch& batch = named.batch;
  const int rank = batch.spec.shape.rank();
  const auto gap_count = std::ranges::count_if(
      batch.samples, [](const Sample& sample) { return sample.gap != nullptr; });
  out.setName(as_data(named.name));
  out.setDtype(static_cast<std::uint8_t>(batch.spec.dtype));
  out.setRank(rank);
  out.setLayout(as_data(batch.spec.layout));
  out.setMeaning(static_cast<std::uint8_t>(batch.spec.meaning));
  auto origins = out.initOrigins(batch.size());
  auto extents = out.initExtents((batch.size() - gap_count) * rank);
  auto gaps = out.initGaps(gap_count);
  unsigned next_extent = 0;
  unsigned next_gap = 0;
  std::int64_t bytes = 0;
  for (unsigned index = 0; index < batch.size(); ++index) {
    const auto& [tensor, origin, gap] = batch.samples[index];
    if (origin) origins.set(index, as_data(*origin));
    if (gap) {
      auto entry = gaps[next_gap++];
      entry.setSample(index);
      entry.setKind(static_cast<std::uint8_t>(gap->kind));
      entry.setMessage(as_data(gap->message));
      entry.setIsUnreadable(gap->is_unreadable);
      continue;
    }
    if (tensor.dtype() != batch.spec.dtype || tensor.shape().rank() != rank)
      throw Error("a sample of '" + named.name + "' does not fit its batch's spec");
    for (const std::int64_t extent : tensor.shape()) extents.set(next_extent++, extent);
    append(tensor, payload);
    bytes += tensor.size_bytes();
  }
  return bytes;
}

Batch read_gaps_and_origins(wire::Batch::Reader in) {
  if (in.getDtype() >= dtype_names().size() || in.getRank() > limits::kRank ||
      in.getMeaning() > static_cast<std::uint8_t>(Meaning::boxes_ltrb_ratio) ||
      in.getOrigins().size() > limits::kBatchSize) {
    throw Error("a batch has a dtype, rank, meaning or size out of range");
  }
  Batch batch{{static_cast<DType>(in.getDtype()), Shape(std::vector(in.getRank(), kVaries)),
               to_string(in.getLayout())}};
  batch.spec.meaning = static_cast<Meaning>(in.getMeaning());
  for (const auto origin : in.getOrigins()) {
    batch.samples.push_back(
        {.origin = origin.size() == 0 ? nullptr
                                      : std::make_shared<const std::string>(to_string(origin))});
  }
  for (const auto gap : in.getGaps()) {
    const auto kind = static_cast<SampleGap::Kind>(gap.getKind());
    if (gap.getSample() >= batch.size() || kind > SampleGap::Kind::fatal)
      throw Error("a gap is out of range");
    batch.samples[gap.getSample()].gap = std::make_shared<const SampleGap>(
        SampleGap{kind, to_string(gap.getMessage()), gap.getIsUnreadable()});
  }
  return batch;
}

Batch read_batch(wire::Batch::Reader in, const Tensor& payload, std::int64_t& offset) {
  Batch batch = read_gaps_and_origins(in);
  const auto extents = in.getExtents();
  unsigned next_extent = 0;
  for (Sample& sample : batch.samples) {
    if (sample.gap) continue;
    Shape shape = batch.spec.shape;
    if (extents.size() - next_extent < in.getRank()) throw Error("a batch has too few extents");
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = extents[next_extent++];
    const std::int64_t bytes = checked_bytes(batch.spec.dtype, shape);
    if (bytes > payload.size_bytes() - offset) throw Error("a tensor lies outside its frame");
    sample.tensor =
        Tensor(batch.spec.dtype, shape, Buffer(payload.buffer(), payload.buffer().get() + offset));
    offset += bytes;
    const auto is_flag = [](std::byte value) { return value <= std::byte{1}; };
    if (batch.spec.dtype == DType::boolean && !std::ranges::all_of(sample.tensor.bytes(), is_flag))
      throw Error("a bool is neither 0 nor 1");
  }
  return batch;
}

}  // namespace

std::int64_t write_batches(const std::vector<NamedBatch>& batches,
                           capnp::List<wire::Batch>::Builder out, Frame& payload) {
  std::int64_t bytes = 0;
  for (unsigned index = 0; index < batches.size(); ++index) {
    append(Tensor::zeros(DType::uint8, {padding_after(bytes)}), payload);
    bytes += padding_after(bytes);
    bytes += write_batch(batches[index], out[index], payload);
  }
  return bytes;
}

std::vector<NamedBatch> read_batches(capnp::List<wire::Batch>::Reader in, const Tensor& payload) {
  std::vector<NamedBatch> batches;
  std::int64_t offset = 0;
  for (const auto batch : in) {
    offset += padding_after(offset);
    batches.push_back({to_string(batch.getName()), read_batch(batch, payload, offset)});
  }
  if (offset != payload.size_bytes()) throw Error("a frame's payload does not match its tensors");
  return batches;
}

}  // namespace headrace::net
