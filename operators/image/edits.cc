#include "operators/image/edits.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/strided.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

template <typename T>
const T* elements_at(const Tensor& tensor) {
  return reinterpret_cast<const T*>(tensor.buffer().get());
}

using Curve = sweeps::MakeCurves::Kind;

// Makes `to` from `from` by one edit.
class Editor {
 public:
  Editor(SampleContext& sample, const Tensor& from, const Tensor& to, const EditStyle& style)
      : sample_(sample),
        from_(from),
        to_(to),
        style_(style),
        extent_(extent_of(from.shape())),
        chunks_{extent_.width * extent_.height, extent_.channels, style.as_tensor} {}

  void apply(const Edit& edit) const {
    const double amount = edit.amount;
    const sweeps::Enhancement by{{}, static_cast<float>(amount), style_.as_tensor};
    const auto whole = static_cast<std::int16_t>(std::ceil(std::clamp(amount, -256.0, 256.0)));
    switch (edit.change) {
      case Change::identity:
        return copy_elements(sample_, from_, to_);
      case Change::shear_x:
        return move(affine_map(1, amount, 0, 0, 1, 0), edit.filter);
      case Change::shear_y:
        return move(affine_map(1, 0, 0, amount, 1, 0), edit.filter);
      case Change::translate_x:
        return move(affine_map(1, 0, amount, 0, 1, 0), edit.filter);
      case Change::translate_y:
        return move(affine_map(1, 0, 0, 0, 1, amount), edit.filter);
      case Change::rotate:
        return move(rotation(amount, extent_, extent_), edit.filter);
      case Change::brightness:
        return on_bytes(sweeps::FromLevel{by});
      case Change::color:
        return has_colours() ? on_pixels(sweeps::FromGrey{by}) : apply({});
      case Change::contrast:
        return change_contrast(by);
      case Change::sharpness:
        return on_rows(sweeps::FromSmooth{by, extent_.height, row_bytes(), extent_.channels}, to_);
      case Change::posterize:
        return on_bytes(sweeps::Tone{
            .kept_bits = static_cast<std::uint8_t>(0xff00 >> std::clamp<int>(whole, 0, 8))});
      case Change::solarize:
        return on_bytes(sweeps::Tone{.first_inverted = whole});
      case Change::autocontrast:
        return follow_histogram(Curve::stretch);
      case Change::equalize:
        return follow_histogram(amount == 0 ? Curve::flatten : Curve::flatten_as_opencv);
      case Change::invert:
        return on_bytes(sweeps::Tone{.first_inverted = 0});
      case Change::solarize_add:
        return on_bytes(sweeps::Tone{.added_to_dark = whole});
      case Change::hue:
        return has_colours() ? on_pixels(sweeps::TurnHue{{}, static_cast<int>(amount * 255)})
                             : apply({});
      case Change::blur:
        return blur_by_boxes(static_cast<float>(amount));
    }
  }

  // Throws SampleError unless it is grey or RGB.
  bool has_colours() const {
    if (extent_.channels == 1 || extent_.channels == 3) return extent_.channels == 3;
    throw SampleError(fmt::format("needs 1 or 3 channels, but the image has {}", extent_.channels));
  }

  void on_pixels(const sweeps::Task& task) const {
    submit(sample_, {task, 1, chunks_.pixels}, from_, to_);
  }

 private:
  std::int64_t row_bytes() const { return extent_.width * extent_.channels; }
  void on_bytes(const sweeps::Task& task) const {
    submit(sample_, {task, 1, from_.size_bytes()}, from_, to_);
  }
  void on_rows(const sweeps::Task& task, const Tensor& to) const {
    submit(sample_, {task, extent_.height, row_bytes()}, from_, to);
  }

  void move(const PlaneMap& map, FilterKind filter) const {
    const bool blends = style_.as_tensor && filter != FilterKind::nearest;
    warp(sample_, from_, to_, map,
         {filter, blends ? sweeps::Border::blend : sweeps::Border::fill, style_.fill});
  }

  void change_contrast(sweeps::Enhancement by) const {
    has_colours();
    const Tensor sums = sample_.scratch(DType::int32, {chunks_.count()});
    const Tensor mean = sample_.scratch(DType::float32, {1});
    submit(sample_, {sweeps::SumGreys{chunks_}, 1, chunks_.count()}, from_, sums);
    submit(sample_, {sweeps::MeanGrey{chunks_}, 1, 1}, sums, mean);
    on_bytes(sweeps::FromLevel{by, elements_at<float>(mean)});
  }

  void follow_histogram(Curve kind) const {
    const Tensor counts = sample_.scratch(DType::uint16, {chunks_.count(), extent_.channels, 256});
    const Tensor curves = sample_.scratch(DType::uint8, {extent_.channels, 256});
    submit(sample_, {sweeps::CountLevels{chunks_}, 1, chunks_.count()}, from_, counts);
    submit(sample_, {sweeps::MakeCurves{chunks_, kind}, 1, extent_.channels}, counts, curves);
    on_pixels(sweeps::ApplyCurves{{}, elements_at<std::uint8_t>(curves), extent_.channels});
  }

  // Three boxes in each direction, whose ends are weighted to give the Gaussian's variance. See
  // Gwosdek and others, "Theoretical foundations of Gaussian convolution by extended box
  // filtering", 2011. The mix of floats and doubles is Pillow's.
  void blur_by_boxes(float sigma) const {
    const float variance = sigma * sigma / 3;
    const auto length = static_cast<float>(std::sqrt(12.0 * variance + 1));
    const auto whole = static_cast<float>(std::floor((length - 1.0) / 2));
    const float radius = whole + (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                                     (6 * (variance - (whole + 1) * (whole + 1)));
    const auto reach = static_cast<std::uint32_t>(radius);
    const auto weight = static_cast<std::uint32_t>(0x1p24F / (radius * 2 + 1));
    const std::uint32_t end_weight = ((1 << 24) - (reach * 2 + 1) * weight) / 2;
    Tensor image = from_;
    for (int pass = 0; pass < 6; ++pass) {
      const std::int64_t size = pass < 3 ? extent_.width : extent_.height;
      const std::int64_t inner = pass < 3 ? extent_.channels : row_bytes();
      const Tensor next = pass == 5 ? to_ : sample_.scratch(DType::uint8, image.shape());
      submit(sample_,
             {sweeps::BoxBlur{{}, size, inner, reach, weight, end_weight},
              image.size_bytes() / size / inner, size * inner},
             image, next);
      image = next;
    }
  }

  SampleContext& sample_;
  const Tensor& from_;
  const Tensor& to_;
  const EditStyle& style_;
  Extent extent_;
  sweeps::Chunks chunks_;
};

void edit_sample(SampleContext& sample, std::vector<Edit> edits) {
  apply_edits(sample, sample.input(0), sample.allocate_output(0, sample.input(0).shape()),
              std::move(edits));
}

constexpr std::array<std::pair<const char*, Change>, 4> kJitters = {
    {{"brightness", Change::brightness},
     {"contrast", Change::contrast},
     {"saturation", Change::color},
     {"hue", Change::hue}}};

void jitter_colours(SampleContext& sample) {
  RandomStream random = sample.random();
  std::vector<Edit> edits;
  for (const std::int64_t index : random.permutation(kJitters.size())) {
    const auto [name, change] = kJitters[index];
    if (!sample.node().has(name)) continue;
    const std::vector<double> range = sample.numbers(name);
    edits.push_back({change, random.uniform(range[0], range[1])});
  }
  edit_sample(sample, std::move(edits));
}

void make_grey(SampleContext& sample) {
  const Tensor& input = sample.input(0);
  const std::int64_t channels = sample.node().integer("channels");
  const Tensor& output = sample.allocate_output(0, {input.shape()[0], input.shape()[1], channels});
  const EditStyle style;
  const Editor editor(sample, input, output, style);
  if (editor.has_colours())
    return editor.on_pixels(sweeps::FromGrey{{{}, 0}, static_cast<int>(channels)});
  Strided repeated = Tensor(DType::uint8, {input.shape()[0], input.shape()[1], 1}, input.buffer());
  repeated.strides[2] = 0;
  copy_elements(sample, repeated, output);
}

TensorSpec infer_edited(const BoundNode& node) {
  expect_input(node, 0, node.inputs[0].dtype == DType::uint8, "a uint8 image");
  return interleaved_image(node);
}

TensorSpec infer_grey(const BoundNode& node) {
  if (node.integer("channels") == 2) throw GraphError("argument 'channels' must be 1 or 3");
  const Shape shape = infer_edited(node).shape;
  return {DType::uint8, {shape[0], shape[1], node.integer("channels")}, "HWC"};
}

}  // namespace

void apply_edits(SampleContext& sample, const Tensor& from, const Tensor& to,
                 std::vector<Edit> edits, const EditStyle& style) {
  const BoundNode& node = sample.node();
  const bool is_mask =
      node.inputs[0].meaning == Meaning::mask && node.schema->treatment == Treatment::states;
  std::erase_if(edits, [&](const Edit& edit) {
    return edit.change == Change::identity || (is_mask && edit.change > Change::rotate);
  });
  if (edits.empty()) edits.emplace_back();
  Tensor image = from;
  for (const Edit& edit : edits) {
    const Tensor next = &edit == &edits.back() ? to : sample.scratch(DType::uint8, from.shape());
    Editor(sample, image, next, style).apply(edit);
    image = next;
  }
}

void mix_chains(SampleContext& sample, const std::vector<EditChain>& chains, double share,
                const EditStyle& style) {
  const Tensor image = sample.input(0);
  const Tensor& output = sample.allocate_output(0, image.shape());
  const Tensor sums = sample.scratch(DType::float32, image.shape());
  for (const EditChain& chain : chains) {
    apply_edits(sample, image, output, chain.edits, style);
    const sweeps::AddWeighted add{static_cast<float>(chain.weight), &chain == chains.data()};
    submit(sample, {add, 1, image.size_bytes()}, output, sums);
  }
  const sweeps::TowardsSums finish{{{}, static_cast<float>(share)}, elements_at<float>(sums)};
  submit(sample, {finish, 1, image.size_bytes()}, image, output);
}

Schema edit_schema(Schema schema, bool moves) {
  if (schema.tolerance.empty()) schema.tolerance = "Pillow, exactly";
  schema.supports_gpu = true;
  schema.takes_image = always;
  if (!moves) return with_output(infer_edited, std::move(schema));
  schema.arguments.push_back(
      arg::reals("fill_value", "Outside the image, for all channels or for each.", 0));
  schema.treatment = Treatment::states;
  return with_output([](const BoundNode& node) { return resampled(node, infer_edited(node)); },
                     std::move(schema));
}

void add_edit_operators(Registry& registry) {
  const auto add = [&](const char* name, const char* doc, Change change,
                       const std::vector<ArgumentSpec>& amount) {
    registry.add_function(
        edit_schema({.name = name, .doc = doc, .arguments = amount}), [=](SampleContext& sample) {
          edit_sample(sample, {{change, amount.empty() ? 0 : sample.number(amount[0].name)}});
        });
  };
  add("posterize", "Keeps the high bits of each value.", Change::posterize,
      {arg::integer("bits", "How many.").within(0, 8).required().per_sample()});
  add("solarize", "Inverts the bright values.", Change::solarize,
      {arg::real("threshold", "The least value to invert. 0 inverts all.", 128)
           .within(0, 256)
           .per_sample()});
  add("equalize", "Flattens the histogram of each channel.", Change::equalize,
      {arg::flag("as_opencv", "Takes the curve of OpenCV and DALI, and not Pillow's.")});
  add("autocontrast", "Stretches each channel to the full range.", Change::autocontrast, {});
  add("sharpness", "Sharpens or smooths an image.", Change::sharpness,
      {arg::real("factor", "0 smooths, 1 changes nothing, and 2 sharpens.")
           .within(0, 1000)
           .required()
           .per_sample()});

  const auto factors = [](const char* name) {
    return arg::reals(name, "The range of its factor. By default it is left alone.")
        .length(2)
        .within(0, 1000)
        .per_sample();
  };
  registry.add_function(
      edit_schema(
          {.name = "color_jitter",
           .doc =
               "torchvision's ColorJitter: up to four changes of a uint8 image, in a random order.",
           .arguments = {factors("brightness"), factors("contrast"), factors("saturation"),
                         arg::reals("hue", "The range of its shift, as a share of a whole turn.")
                             .length(2)
                             .within(-0.5, 0.5)
                             .per_sample()},
           .random = true}),
      jitter_colours);
  registry.add_function(
      with_output(infer_grey,
                  edit_schema({.name = "grayscale",
                               .doc = "Turns a uint8 image grey.",
                               .arguments = {arg::integer("channels",
                                                          "Of the output: 1, or 3 equal ones.", 1)
                                                 .within(1, 3)}})),
      make_grey);
}

}  // namespace headrace
