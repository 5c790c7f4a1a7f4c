// Operators that read NumPy's .npy format.

#include <fmt/format.h>

#include <cstring>
#include <numeric>
#include <set>

#include "core/file.h"
#include "core/hash.h"
#include "core/system/parallel.h"
#include "formats/records/npy.h"
#include "graph/passes/line_up.h"
#include "operators/families.h"
#include "operators/general/declared_spec.h"
#include "operators/image/orientation.h"
#include "operators/readers/listing/file_set.h"
#include "operators/readers/listing/left_out.h"
#include "operators/readers/numpy_window.h"

namespace headrace {
namespace {

void check_declared(DType dtype, const Shape& shape, const TensorSpec& declared) {
  if (dtype == declared.dtype && declared.shape.admits(shape)) return;
  throw SampleError(fmt::format("it holds {}, but the arguments declare {}",
                                to_string(TensorSpec{dtype, shape}), to_string(declared)));
}

void decode(std::string_view file, const TensorSpec& declared, SampleContext& sample) {
  const NpyLayout layout = NpyLayout::parse(file, std::ssize(file));
  check_declared(layout.dtype, layout.shape, declared);
  layout.unpack(file.substr(layout.data_offset), sample.allocate_output(0, layout.shape));
}

class NumpyDecoder final : public Operator {
 public:
  explicit NumpyDecoder(const BoundNode& node)
      : declared_(node.outputs[0]),
        follows_photo_(node.inputs.size() > 1 && node.value(kLinesUpWith) != Value("nothing")),
        is_photo_upright_(node.value(kLinesUpWith) != Value("stored")),
        alignment_(node, true) {}

  void run(SampleContext& sample) const override {
    const std::string_view file = sample.input(0).chars();
    const std::optional<PhotoHeader> photo =
        follows_photo_ ? PhotoHeader::of(sample.input(1).values<std::uint8_t>()) : std::nullopt;
    if (!photo) return decode(file, declared_, sample);
    const NpyLayout layout = NpyLayout::parse(file, std::ssize(file));
    const int orientation = orientation_for(layout.shape, *photo);
    if (orientation == 1) return decode(file, declared_, sample);

    const Turn turn(orientation);
    Shape shape = layout.shape;
    if (turn.transposes) std::swap(shape[height_axis()], shape[height_axis() + 1]);
    if (layout.dtype != declared_.dtype || !declared_.shape.admits(shape)) {
      throw SampleError(
          fmt::format("turned with its photo it holds {}, but the arguments declare {}",
                      to_string(TensorSpec{layout.dtype, shape}), to_string(declared_)));
    }
    Tensor stored = sample.pool().take(layout.dtype, layout.shape);
    layout.unpack(file.substr(layout.data_offset), stored);
    copy_elements(ImageView::of(stored, is_planar()),
                  turn.unturned(ImageView::of(sample.allocate_output(0, shape), is_planar())));
  }

 private:
  bool is_planar() const { return declared_.layout == "CHW"; }
  int height_axis() const { return is_planar() ? 1 : 0; }

  int orientation_for(const Shape& shape, const PhotoHeader& photo) const {
    const bool is_picture =
        shape.rank() == 2 || (shape.rank() == 3 && (is_planar() || declared_.layout == "HWC"));
    if (is_picture) {
      return alignment_.orientation_for(
          {.noun = "mask",
           .size = Extent{shape[height_axis() + 1], shape[height_axis()]},
           .may_be_scaled = true,
           .may_be_unrelated = declared_.meaning != Meaning::mask},
          photo);
    }
    if (photo.orientation == 1 || !is_photo_upright_) return 1;
    throw SampleError(fmt::format(
        "the image has EXIF orientation {}; to turn its mask too, set layout to HWC or CHW, or "
        "else set {} to nothing",
        photo.orientation, kLinesUpWith));
  }

  static void copy_elements(const ImageView& from, const ImageView& to) {
    const std::size_t bytes = size_of(from.dtype);
    for (std::int64_t y = 0; y < from.extent.height; ++y) {
      for (std::int64_t x = 0; x < from.extent.width; ++x) {
        for (std::int64_t channel = 0; channel < from.extent.channels; ++channel)
          std::memcpy(to.at(x, y, channel), from.at(x, y, channel), bytes);
      }
    }
  }

  TensorSpec declared_;
  bool follows_photo_;
  bool is_photo_upright_;
  Alignment alignment_;
};

Window window_of(const BoundNode& node, int rank) {
  std::vector<int> axes;
  for (const std::int64_t axis : node.list<std::int64_t>("roi_axes"))
    axes.push_back(checked_axis(axis, rank));
  if (std::set(axes.begin(), axes.end()).size() != axes.size())
    throw GraphError("an axis is named twice");
  return {node, axes.empty() ? all_axes(rank) : axes, "roi_"};
}

class NumpyReader final : public Reader {
 public:
  NumpyReader(const BoundNode& node, const Resources& resources)
      : Reader(node, resources),
        declared_(declared_specs(node, 1).front()),
        window_(window_of(node, declared_.shape.rank())),
        reads_part_(window_.is_given_by_arguments() || node.flag("only_shape")),
        max_bytes_(node.integer("max_file_bytes")),
        files_(node, storage(), cancellation(), ListColumns::none) {
    Contents contents{.count = files_.size(),
                      .fingerprint = files_.fingerprint,
                      .has_urls = files_.has_urls,
                      .class_names = std::move(files_.table.class_names),
                      .ignored_entries = files_.table.ignored_entries};
    if (node.flag("stacked")) {
      LeftOut left_out;
      open_stacks(left_out);
      contents.ignored_entries += left_out.report(node.vertex.describe());
      contents.count = ends_.back();
      Hasher hasher;
      hasher.add_text(contents.fingerprint).add_bytes(std::as_bytes(std::span(ends_)));
      contents.fingerprint = hasher.hex();
      for (const Stack& stack : stacks_) hasher.add_number(stack.object.size_bytes);
      contents.proof_details = hasher.hex();
    }
    announce(std::move(contents));
  }

 private:
  struct Stack {
    StoredObject object;
    NpyLayout layout;  // Of one row.
  };

  void open_stacks(LeftOut& left_out) {
    stacks_.resize(files_.size());
    ends_.resize(files_.size());
    visit_in_parallel(stacks_.size(), [&](std::size_t file) {
      auto& [object, layout] = stacks_[file];
      cancellation().check();
      std::string head;
      object = storage().probe(files_.location(static_cast<std::int64_t>(file)), head);
      try {
        layout = NpyLayout::parse(head, object.size_bytes);
        if (layout.shape.rank() == 0 || (layout.is_column_major && layout.shape.rank() > 1))
          throw SampleError("`stacked` needs an array with rows, in C order");
        if (layout.data_offset + layout.shape.elements() * size_of(layout.dtype) <
            object.size_bytes)
          left_out.add("file ending(s) after the rows that the header counts", object.location);
        ends_[file] = layout.shape[0];
        layout.shape = Shape(std::span(layout.shape.begin() + 1, layout.shape.end()));
        check_declared(layout.dtype, layout.shape, declared_);
        if (ends_[file] > limits::kSamples / files_.size() ||
            checked_bytes(layout.dtype, layout.shape) > max_bytes_)
          throw SampleError("it has too many rows, or rows over max_file_bytes");
      } catch (const SampleError& error) {
        throw FileError(object.location, error.what());
      }
    });
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
  }

  // The file, and the row in it.
  std::pair<std::int64_t, std::int64_t> find(std::int64_t record) const {
    if (stacks_.empty()) return {record, 0};
    const std::int64_t file = std::ranges::upper_bound(ends_, record) - ends_.begin();
    return {file, record - (file == 0 ? 0 : ends_[file - 1])};
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    const auto [file, row] = find(record);
    if (reads_part_) return request_part(files_.location(file), reads);
    if (stacks_.empty()) return reads.add_file(files_.location(file), RecordReads::kScratch);
    const auto& [object, layout] = stacks_[file];
    const std::int64_t bytes = checked_bytes(layout.dtype, layout.shape);
    reads.add_parts(storage().open(object), {{layout.data_offset + row * bytes, bytes}});
  }

  void request_part(const std::string& location, RecordReads& reads) const {
    std::string head;
    const StoredObject object = storage().probe(location, head);
    const NpyLayout layout = NpyLayout::parse(head, object.size_bytes);
    check_declared(layout.dtype, layout.shape, declared_);
    if (!node().flag("only_shape"))
      return request_window(window_, layout, storage().open(object, Storage::Reuse::never), reads);
    reads.sample().set_output<std::int64_t>(0, {layout.shape.rank()},
                                            {layout.shape.begin(), layout.shape.end()});
  }

  void deliver(std::int64_t record, const RecordReads& reads,
               SampleContext& sample) const override {
    if (reads_part_) return;
    if (stacks_.empty()) return decode(reads[0].chars(), declared_, sample);
    const NpyLayout& layout = stacks_[find(record).first].layout;
    layout.unpack(reads[0].chars(), sample.allocate_output(0, layout.shape));
  }

  std::string record_name(std::int64_t record) const override {
    const auto [file, row] = find(record);
    return files_.location(file) + (stacks_.empty() ? "" : fmt::format(", row {}", row));
  }

  std::vector<std::string> files_of(std::int64_t record) const override {
    if (!stacks_.empty()) return {};
    return {files_.location(record)};
  }

  TensorSpec declared_;  // Of a whole file, or a row of a stack.
  Window window_;
  bool reads_part_;
  std::int64_t max_bytes_;
  FileSet files_;
  std::vector<Stack> stacks_;
  std::vector<std::int64_t> ends_;  // The rows in each file and those before it.
};

std::vector<TensorSpec> declared_alone(BoundNode node) {
  node.inputs.clear();
  return declared_specs(node, 1);
}

std::vector<TensorSpec> infer_numpy_reader(const BoundNode& node) {
  check_file_set_arguments(node);
  TensorSpec spec = declared_alone(node).front();
  const Window window = window_of(node, spec.shape.rank());
  const bool has_window = window.is_given_by_arguments();
  if (int{has_window} + int{node.flag("only_shape")} + int{node.flag("stacked")} > 1)
    throw GraphError("a window, 'only_shape' and 'stacked' exclude each other");
  if (node.flag("only_shape")) return {{DType::int64, {spec.shape.rank()}}};
  if (has_window) spec.shape = window.infer(spec.shape);
  return {spec};
}

void declare_as_first_file(BoundNode& node) {
  const bool has_rank = node.has("shape") || node.has("ndim") || node.has("layout");
  if (node.has("dtype") && has_rank) return;
  check_file_set_arguments(node);
  const Storage storage;
  const FileSet files(node, storage, {}, ListColumns::none);
  if (files.size() == 0) throw GraphError("the dataset has no samples");
  std::string head;
  const StoredObject object = storage.probe(files.location(0), head);
  const NpyLayout layout =
      blaming(object.location, [&] { return NpyLayout::parse(head, object.size_bytes); });
  node.vertex.arguments.try_emplace("dtype", std::vector{name_of(layout.dtype)});
  if (!has_rank)
    node.vertex.arguments["ndim"] =
        std::vector{std::max(layout.shape.rank() - (node.flag("stacked") ? 1 : 0), 0)};
}

}  // namespace

void add_numpy_operators(Registry& registry) {
  std::vector<ArgumentSpec> arguments = file_set_arguments({"*.npy"});
  std::ranges::copy(declared_spec_arguments(), std::back_inserter(arguments));
  arguments.push_back(arg::flag("stacked", "Makes each row of a file's first axis a sample."));
  std::ranges::copy(Window::arguments("roi_"), std::back_inserter(arguments));
  arguments.insert(
      arguments.end(),
      {arg::integers("roi_axes", "The axes that the window's numbers belong to; by default all."),
       arg::real("fill_value", "The value in a window's padding.", 0),
       arg::flag("only_shape",
                 "Gives each file's shape as int64, from its header alone. A second reader can "
                 "then take a window that fits.")});
  registry.add<NumpyReader>(reader_schema({
      .name = "readers.numpy",
      .doc = "Reads `.npy` files of either byte order and axis order, or only a window of each. "
             "Unless `dtype` and one of `shape`, `ndim` and `layout` describe the files, the first "
             "one does. A list holds paths alone.",
      .arguments = arguments,
      .look_at_data = declare_as_first_file,
      .infer = infer_numpy_reader,
  }));
  std::vector<ArgumentSpec> decoder_arguments = declared_spec_arguments();
  std::ranges::copy(Alignment::arguments(), std::back_inserter(decoder_arguments));
  registry.add<NumpyDecoder>({
      .name = "decoders.numpy",
      .doc = "Decodes the bytes of a `.npy` file. Declare its `dtype`, and `shape`, `ndim` or "
             "`layout`. A mask is turned to line up with its photo, as by `decoders.image`.",
      .min_inputs = 1,
      .max_inputs = 2,
      .arguments = decoder_arguments,
      .role = Role::decoder,
      .treatment = Treatment::states,
      .annotates = true,
      .infer =
          [](const BoundNode& node) {
            expect_file_bytes(node);
            Alignment::check_photo_input(node);
            return declared_alone(node);
          },
  });
}

}  // namespace headrace
