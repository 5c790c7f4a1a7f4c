#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/strided.h"

namespace headrace {
namespace {

constexpr double kFarthest = 1e12;

enum class Policy : std::uint8_t { error, pad, trim_to_shape };

std::vector<int> sliced_axes(const BoundNode& node) {
  std::vector<int> axes = chosen_axes(node);
  if (!axes.empty()) return axes;
  const TensorSpec& input = node.inputs[0];
  if (input.shape.rank() == 1) return {0};
  expect_input(node, 0, input.shape.rank() > 1, "an axis");
  return input.layout == "CHW" ? std::vector{2, 1} : std::vector{1, 0};
}

struct Range {
  std::int64_t begin = 0;
  std::int64_t size = 0;
};

class Window {
 public:
  explicit Window(const BoundNode& node)
      : node_(node),
        axes_(sliced_axes(node)),
        policy_(node.choice<Policy>("out_of_bounds_policy")) {}

  const std::vector<int>& axes() const { return axes_; }

  // The window's range along sliced axis number `index`, where the input is `extent` long.
  Range range(const SampleContext& sample, std::size_t index, std::int64_t extent) const {
    const auto whole = static_cast<double>(extent);
    const auto given = [&](const std::string& name, int input,
                           const char* normalized) -> std::optional<double> {
      if (input > 0 && input < sample.input_count()) {
        const bool is_share = is_float(sample.input(input).dtype()) && node_.flag(normalized);
        return pick(node_.spec("rel_" + name).numbers_of(sample.input(input)), index, name) *
               (is_share ? whole : 1);
      }
      if (node_.has(name)) return pick(sample.numbers(name), index, name);
      if (node_.has("rel_" + name))
        return pick(sample.numbers("rel_" + name), index, "rel_" + name) * whole;
      return std::nullopt;
    };
    const double start = given("start", 1, "normalized_anchor").value_or(0);
    const std::optional<double> size = given("shape", 2, "normalized_shape");
    const double stop = size ? start + *size : given("end", 0, "").value_or(whole);
    const auto rounded = [](double place) {
      return std::llround(std::clamp(place, -kFarthest, kFarthest));
    };
    std::int64_t begin = rounded(start);
    std::int64_t end = node_.has("shape") ? begin + rounded(*size) : rounded(stop);
    if (end < begin)
      throw SampleError(fmt::format("the window ends at {}, before its start at {}", end, begin));
    if (policy_ == Policy::error && (begin < 0 || end > extent)) {
      throw SampleError(
          fmt::format("the window from {} to {} does not fit axis {}, of extent {}; set "
                      "out_of_bounds_policy to allow it",
                      begin, end, axes_[index], extent));
    }
    if (policy_ == Policy::trim_to_shape) {
      begin = std::clamp<std::int64_t>(begin, 0, extent);
      end = std::clamp<std::int64_t>(end, 0, extent);
    }
    return {begin, end - begin};
  }

 private:
  double pick(std::vector<double> values, std::size_t index, const std::string& name) const {
    return one_each(std::move(values), std::ssize(axes_), name, "axes")[index];
  }

  const BoundNode& node_;
  std::vector<int> axes_;
  Policy policy_;
};

class TensorSlice final : public Operator {
 public:
  explicit TensorSlice(const BoundNode& node) : window_(node) {}

  void run(SampleContext& sample) const override {
    Shape shape = sample.input(0).shape();
    std::vector<std::int64_t> corner(shape.rank());
    for (std::size_t index = 0; const int axis : window_.axes()) {
      const auto [begin, size] = window_.range(sample, index++, shape[axis]);
      corner[axis] = -begin;
      shape[axis] = size;
    }
    place_elements(sample, sample.input(0), sample.allocate_output(0, shape), corner,
                   sample.numbers("fill_values"), channel_axis(sample.node().inputs[0]));
  }

 private:
  Window window_;
};

// The form of `slice` for images. It only edits the recipe, so when it is fused with a decoder,
// that need not decode what lies outside the window.
class ImageSlice final : public ImageOperator {
 public:
  explicit ImageSlice(const BoundNode& node) : ImageOperator(node), window_(node) {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    for (std::size_t index = 0; const int axis : window_.axes()) {
      AxisRecipe& side = axis == 0 ? recipe.y : recipe.x;
      const auto [begin, size] = window_.range(sample, index++, side.size);
      if (size == 0) throw SampleError("the window holds no pixel");
      side.crop(begin, size);
    }
  }

 private:
  Window window_;
};

bool crops_an_image(const BoundNode& node) {
  return node.inputs[0].layout == "HWC" && std::ranges::count(sliced_axes(node), 2) == 0 &&
         node.choice<Policy>("out_of_bounds_policy") != Policy::pad;
}

TensorSpec infer_slice(const BoundNode& node) {
  node.exclude_each_other({"start", "rel_start"});
  node.exclude_each_other({"end", "rel_end", "shape", "rel_shape"});
  const std::vector<int> axes = sliced_axes(node);
  bool is_named = false;
  for (const char* name : {"start", "rel_start", "end", "rel_end", "shape", "rel_shape"}) {
    is_named = is_named || node.has(name);
    if (node.value(name).is_null()) continue;
    one_each(std::vector<double>(node.value(name).get<Value::List>().size()), std::ssize(axes),
             name, "axes");
  }
  if (node.inputs.size() != (is_named ? 1 : 3))
    throw GraphError(
        "needs the window once: as arguments, or as two more inputs, anchor and shape");
  TensorSpec output = node.inputs[0];
  const std::vector<std::int64_t> sizes = node.list<std::int64_t>("shape");
  const bool is_known =
      !sizes.empty() && node.choice<Policy>("out_of_bounds_policy") != Policy::trim_to_shape;
  for (std::size_t index = 0; index < axes.size(); ++index)
    output.shape[axes[index]] = is_known ? sizes[index % sizes.size()] : kVaries;
  return output;
}

}  // namespace

void add_slice_operator(Registry& registry) {
  const auto place = [](const char* name, const char* doc) {
    return arg::integers(name, doc).within(-kFarthest, kFarthest).per_sample();
  };
  const auto share = [](const char* name) {
    return arg::reals(name, "The same, as shares of the extents.").per_sample();
  };
  registry.add(
      with_output(
          infer_slice,
          {.name = "slice",
           .doc = "Cuts out a window. It is given by arguments, or by two more inputs, anchor and "
                  "shape, such as those of `random_bbox_crop`. Its edges are rounded to nearest.",
           .tolerance = "NumPy, exactly",
           .max_inputs = 3,
           .arguments = with_axes(
               "The axes that the numbers belong to; by default width, then height.",
               {place("start", "The first place; by default 0."), share("rel_start"),
                place("end", "The place after the last; by default the extent."), share("rel_end"),
                place("shape", "The window's extents.").within(0, kFarthest), share("rel_shape"),
                arg::flag("normalized_anchor", "An anchor input of floats holds shares.", true),
                arg::flag("normalized_shape", "A shape input of floats holds shares.", true),
                arg::text("out_of_bounds_policy", "What to do if the window reaches outside.",
                          "error")
                    .one_of({"error", "pad", "trim_to_shape"}),
                arg::reals("fill_values", "The value in padding, for all channels or for each.",
                           0)}),
           .supports_gpu = true,
           .cpu_inputs = {1, 2},
           .fusion = FusionRole::crop,
           .fuses = crops_an_image,
           .treatment = Treatment::moves,
           .takes_image = names_no_axes}),
      [](const BoundNode& node, const Resources&) -> std::unique_ptr<StepOperator> {
        if (crops_an_image(node)) return std::make_unique<ImageSlice>(node);
        return std::make_unique<TensorSlice>(node);
      });
}

}  // namespace headrace
