#include "graph/checkpoint.h"

#include <fmt/format.h>

#include "core/binary/capnp_message.h"
#include "core/file.h"
#include "core/limits.h"
#include "graph/formats.capnp.h"

namespace headrace {
namespace {

constexpr Envelope kEnvelope{"\x89HRCHECK", "checkpoint", 1};
constexpr std::int64_t kLargestFileBytes = 1 << 20;

Checkpoint read(stored::Checkpoint::Reader in) {
  return {.job = {.seed = in.getSeed(),
                  .graph_fingerprint = to_string(in.getGraphFingerprint()),
                  .dataset_fingerprint = to_string(in.getDatasetFingerprint()),
                  .dataset_size = in.getDatasetSize(),
                  .order = to_string(in.getOrder())},
          .position = {in.getEpoch(), in.getConsumed()},
          .samples_delivered = in.getSamplesDelivered()};
}

}  // namespace

std::string Checkpoint::serialize() const {
  return write_message<stored::Checkpoint>(kEnvelope, [&](stored::Checkpoint::Builder out) {
    out.setEpoch(position.epoch);
    out.setConsumed(position.consumed);
    out.setSeed(job.seed);
    out.setGraphFingerprint(job.graph_fingerprint);
    out.setDatasetFingerprint(job.dataset_fingerprint);
    out.setDatasetSize(job.dataset_size);
    if (!job.order.empty()) out.setOrder(job.order);
    out.setSamplesDelivered(samples_delivered);
  });
}

Checkpoint Checkpoint::deserialize(std::string_view bytes) {
  try {
    return read_message<stored::Checkpoint>(kEnvelope, bytes, read);
  } catch (const Error& error) {
    throw CheckpointError(error.what());
  }
}

void Checkpoint::save(const std::filesystem::path& path) const {
  try {
    write_file_atomically(path, serialize());
  } catch (const FileError& error) {
    throw CheckpointError(fmt::format("checkpoint {}", error.what()));
  }
}

Checkpoint Checkpoint::load(const std::filesystem::path& path) {
  try {
    return deserialize(read_file(path, kLargestFileBytes));
  } catch (const FileError& error) {
    throw CheckpointError(fmt::format("checkpoint {}", error.what()));
  } catch (const CheckpointError& error) {
    throw CheckpointError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

void Checkpoint::check_matches(const JobIdentity& current) const {
  const auto refuse = [](const std::string& reason) {
    throw CheckpointError(fmt::format("cannot resume from the checkpoint: {}", reason));
  };
  if (job.dataset_size != current.dataset_size) {
    refuse(fmt::format("the dataset changed from {} samples to {}", job.dataset_size,
                       current.dataset_size));
  }
  if (job.graph_fingerprint != current.graph_fingerprint) {
    refuse(
        "the graph changed (an operator, argument, connection, output, or a random operator's "
        "name)");
  }
  if (job.dataset_fingerprint != current.dataset_fingerprint) {
    throw OtherDataset(
        "cannot resume from the checkpoint: the dataset changed (the names, labels or order of its "
        "samples)");
  }
  if (!job.order.empty() && job.order != current.order) {
    refuse(fmt::format("its epochs have the order {:?}, and this job's have {:?}", job.order,
                       current.order));
  }
  if (job.seed != current.seed)
    refuse(fmt::format("the seed changed from {} to {}", job.seed, current.seed));
  const auto within = [](std::int64_t count, std::int64_t end) {
    return count >= 0 && count < end;
  };
  if (!within(position.epoch, limits::kSamples) || !within(samples_delivered, limits::kSamples) ||
      !within(position.consumed, job.dataset_size > 0 ? job.dataset_size : limits::kSamples)) {
    refuse("its position is out of range");
  }
}

}  // namespace headrace
