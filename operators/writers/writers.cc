// Operators that store the stream. Each turns its samples into records, in parallel. The engine
// then hands the records that survive the error policy to a ShardWriter, in order.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "core/system/text.h"
#include "formats/image/image_encoder.h"
#include "formats/records/npy.h"
#include "formats/records/token_files.h"
#include "operators/families.h"
#include "operators/sink.h"

namespace headrace {
namespace {

constexpr std::size_t kTarBlock = 512;
constexpr std::size_t kLongestExtension = 60;

class Writer : public Operator, public Sink {
 public:
  Writer(const BoundNode& node, const Resources& resources, ShardFormat format)
      : node_(node), files_(resources.files), format_(std::move(format)) {}

  const Sink* as_sink() const override { return this; }
  std::unique_ptr<ShardWriter> open_shards(const JobIdentity& job) const override {
    return std::make_unique<ShardWriter>(files_.output_folder(node_.text("path")), format_,
                                         node_.integer("samples_per_shard"), job);
  }

 private:
  const BoundNode& node_;
  FileAccess files_;
  ShardFormat format_;
};

class NumpyWriter final : public Writer {
 public:
  NumpyWriter(const BoundNode& node, const Resources& resources)
      : Writer(node, resources, {"npy", [spec = node.inputs[0]](std::int64_t count) {
                                   return npy_header(spec.dtype, spec.shape.with_outer(count));
                                 }}) {}

  void run(SampleContext& sample) const override { sample.set_output(0, sample.input(0).chars()); }
};

class TokenWriter final : public Writer {
 public:
  TokenWriter(const BoundNode& node, const Resources& resources)
      : Writer(node, resources,
               {.extension = "bin",
                .index_extension = "idx",
                .index = std::bind_front(make_megatron_index, dtype_named(node.text("dtype")))}),
        dtype_(dtype_named(node.text("dtype"))) {
    if (node.has("document_end")) document_end_ = node.integer("document_end");
  }

  void run(SampleContext& sample) const override {
    const Tensor& input = sample.input(0);
    std::vector<std::int64_t> tokens(input.shape().elements());
    widen_tokens(input.dtype(), input.chars(), tokens);
    if (document_end_) tokens.push_back(*document_end_);
    if (tokens.size() > INT32_MAX) throw SampleError("a document cannot hold 2^31 tokens");
    std::string record;
    for (const std::int64_t token : tokens) {
      if (token < 0 || token > (dtype_ == DType::uint16 ? UINT16_MAX : INT32_MAX))
        throw Error(fmt::format("token {} does not fit {}", token, name_of(dtype_)));
      record.append(reinterpret_cast<const char*>(&token), size_of(dtype_));
    }
    sample.set_output(0, record);
  }

 private:
  DType dtype_;
  std::optional<std::int64_t> document_end_;
};

// Appends a ustar member. It has no owner and no time, so that a shard's bytes depend only on its
// samples.
void append_tar_member(const std::string& name, std::string_view contents, std::string& tar) {
  if (contents.size() >> 33 != 0) throw SampleError("a tar member cannot hold 8 GiB");
  std::string header(kTarBlock, '\0');
  const auto put = [&](std::size_t offset, const std::string& text) {
    text.copy(&header[offset], text.size());
  };
  put(0, name);
  put(100, "0000644");
  for (const std::size_t offset : {108, 116}) put(offset, "0000000");
  put(124, fmt::format("{:011o}", contents.size()));
  put(136, "00000000000");
  // The checksum's field counts as 8 blanks while the header is summed. Type 0 is a regular file.
  put(148, "        0");
  put(257, "ustar");
  put(263, "00");
  put(148, fmt::format("{:06o}", std::accumulate(header.begin(), header.end(), 0)) + '\0');
  tar.append(header).append(contents).append((kTarBlock - contents.size() % kTarBlock) % kTarBlock,
                                             '\0');
}

using Encoder = std::string (*)(const Tensor&);

// Throws GraphError if `spec` cannot be stored under `extension`.
Encoder encoder_for(const std::string& extension, const TensorSpec& spec) {
  const std::string kind = lowercase(extension.substr(extension.rfind('.') + 1));
  const bool is_image =
      spec.dtype == DType::uint8 && spec.shape.rank() == 3 && spec.layout != "CHW";
  if (kind == "npy") return to_npy;
  if (kind == "png" && is_image) return encode_png;
  if ((kind == "jpg" || kind == "jpeg") && is_image)
    return [](const Tensor& image) { return encode_jpeg(image, {.quality = 95}); };
  if (kind == "cls" && spec.dtype < DType::float16 && spec.shape.is_fixed() &&
      spec.shape.elements() == 1) {
    return [](const Tensor& label) {
      return visit_dtype(label.dtype(), [&]<typename T>(T) {
        return std::to_string(saturate_cast<std::int64_t>(label.values<T>()[0]));
      });
    };
  }
  if (spec.dtype == DType::uint8 && spec.shape.rank() == 1)
    return [](const Tensor& bytes) { return std::string(bytes.chars()); };
  throw GraphError(
      fmt::format("cannot store {} as '{}'; npy holds any tensor", to_string(spec), extension));
}

class WebdatasetWriter final : public Writer {
 public:
  WebdatasetWriter(const BoundNode& node, const Resources& resources)
      : Writer(node, resources, {.extension = "tar", .trailer = std::string(2 * kTarBlock, '\0')}),
        extensions_(node.list<std::string>("ext")) {
    for (const TensorSpec& spec : node.inputs)
      encoders_.push_back(encoder_for(extensions_[encoders_.size()], spec));
  }

  void run(SampleContext& sample) const override {
    const std::string key =
        fmt::format("{:09}{}", sample.sample_id(),
                    sample.epoch() > 0 ? fmt::format("-{}", sample.epoch()) : "");
    std::string record;
    for (int index = 0; index < sample.input_count(); ++index)
      append_tar_member(key + "." + extensions_[index], encoders_[index](sample.input(index)),
                        record);
    sample.set_output(0, record);
  }

 private:
  std::vector<std::string> extensions_;
  std::vector<Encoder> encoders_;
};

std::vector<TensorSpec> infer_webdataset(const BoundNode& node) {
  const std::vector<std::string> extensions = node.list<std::string>("ext");
  if (extensions.size() != node.inputs.size() ||
      std::set(extensions.begin(), extensions.end()).size() != extensions.size()) {
    throw GraphError(
        fmt::format("argument 'ext' must hold {} different extensions, one for each input",
                    node.inputs.size()));
  }
  for (std::size_t index = 0; index < extensions.size(); ++index) {
    const std::string& extension = extensions[index];
    const bool plain = lowercase(extension).find_first_not_of(
                           "abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos;
    if (!plain || extension.empty() || extension.starts_with('.') ||
        extension.size() > kLongestExtension) {
      throw GraphError(fmt::format("'{}' is not an extension such as jpg or mask.png", extension));
    }
    encoder_for(extension, node.inputs[index]);
  }
  return {{DType::uint8, {kVaries}}};
}

std::vector<TensorSpec> infer_numpy(const BoundNode& node) {
  if (!node.inputs[0].shape.is_fixed()) {
    throw GraphError(fmt::format(
        "needs samples of one shape, but its input is {}; resize it, or use writers.webdataset",
        to_string(node.inputs[0])));
  }
  return {{DType::uint8, {kVaries}}};
}

std::vector<TensorSpec> infer_token_writer(const BoundNode& node) {
  const TensorSpec& input = node.inputs[0];
  expect_input(node, 0,
               input.shape.rank() == 1 && !is_float(input.dtype) && input.meaning != Meaning::text,
               "a document's tokens, as integers with one axis");
  return {{DType::uint8, {kVaries}}};
}

}  // namespace

void add_writers(Registry& registry) {
  const ArgumentSpec path = arg::text("path", "The folder for the shards.").required().location();
  const ArgumentSpec size =
      arg::integer("samples_per_shard", "Skipped samples leave a shard smaller.", 1000)
          .within(1, limits::kSamples);
  registry.add<WebdatasetWriter>({
      .name = "writers.webdataset",
      .doc = "Writes tar shards with one member per input and sample. Under `npy` it stores any "
             "tensor, under `png` or "
             "`jpg` (quality 95) a uint8 HWC image, under `cls` an integer as text, and under any "
             "extension the bytes of a file.",
      .min_inputs = 1,
      .max_inputs = 64,
      .arguments = {path, arg::texts("ext", "The extension of each input.").required(), size},
      .downloads_inputs = true,
      .reach = Reach::consumer,
      .no_prune = true,
      .writes_shards = true,
      .needs_whole_steps = true,
      .infer = infer_webdataset,
  });
  registry.add<TokenWriter>({
      .name = "writers.tokens",
      .doc = "Writes each sample as a document, into shards that are Megatron's `.bin` and `.idx`.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments =
          {path, arg::text("dtype", "How a token is stored.", "int32").one_of({"uint16", "int32"}),
           arg::integer("document_end", "A token to add to each document."),
           arg::integer(size.name, size.doc, 100'000).within(1, limits::kSamples)},
      .downloads_inputs = true,
      .reach = Reach::consumer,
      .no_prune = true,
      .writes_shards = true,
      .needs_whole_steps = true,
      .infer = infer_token_writer,
  });
  registry.add<NumpyWriter>({
      .name = "writers.numpy",
      .doc = "Writes `.npy` shards, each with its samples stacked along a new first axis.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {path, size},
      .downloads_inputs = true,
      .reach = Reach::consumer,
      .no_prune = true,
      .writes_shards = true,
      .needs_whole_steps = true,
      .infer = infer_numpy,
  });
}

}  // namespace headrace
