// Resizing by DALI's rules, along any axes.
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/along_axis.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

enum class SizeMode : std::uint8_t { mean_scale, stretch, not_larger, not_smaller };

std::vector<int> resized_axes(const BoundNode& node) {
  return names_no_axes(node) ? all_axes(node.inputs[0].shape.rank()) : chosen_axes(node);
}

// Fills in the wanted sizes that are 0, and applies the mode and the caps. All are positive.
std::vector<double> settled_sizes(std::vector<double> wanted, const std::vector<double>& old,
                                  const std::vector<double>& caps, SizeMode mode) {
  std::vector<double> scales;
  for (std::size_t index = 0; index < old.size(); ++index) {
    if (wanted[index] > 0) scales.push_back(wanted[index] / old[index]);
  }
  if (scales.empty()) scales = {1};
  const bool keeps_aspect = mode >= SizeMode::not_larger;
  double scale = mode == SizeMode::not_larger ? std::ranges::min(scales) : std::ranges::max(scales);
  if (mode == SizeMode::stretch) scale = 1;
  if (mode == SizeMode::mean_scale && scales.size() > 1)
    scale = std::pow(std::accumulate(scales.begin(), scales.end(), 1.0, std::multiplies()),
                     1 / static_cast<double>(scales.size()));
  for (std::size_t index = 0; keeps_aspect && index < old.size(); ++index)
    scale = std::min(scale, caps[index] / old[index]);
  for (std::size_t index = 0; index < old.size(); ++index)
    wanted[index] = std::min(
        keeps_aspect || wanted[index] == 0 ? old[index] * scale : wanted[index], caps[index]);
  return wanted;
}

std::int64_t whole_size(double size, const BoundNode& node) {
  // By way of float32, so that a size which should be whole is.
  const auto near = static_cast<float>(size);
  const std::string& rounding = node.text("size_rounding");
  const float whole = rounding == "round"
                          ? std::round(near)
                          : (rounding == "ceil" ? std::ceil(near) : std::trunc(near));
  if (!(whole <= limits::kImageSide))
    throw SampleError(
        fmt::format("a side of {} passes the limit of {}", whole, limits::kImageSide));
  return std::max<std::int64_t>(1, static_cast<std::int64_t>(whole));
}

struct Resizing {
  // `shape` is the input's.
  Resizing(const SampleContext& sample, Shape input) : shape(input) {
    const BoundNode& node = sample.node();
    const std::vector<int> axes = resized_axes(node);
    const auto given = [&](const char* name, double fallback) {
      return one_each(node.has(name) ? sample.numbers(name) : std::vector{fallback},
                      std::ssize(axes), name, "axes");
    };
    std::vector<double> wanted = given(node.has("scales") ? "scales" : "sizes", 0);
    std::vector<double> old;
    for (std::size_t index = 0; index < axes.size(); ++index) {
      const auto extent = static_cast<double>(shape[axes[index]]);
      const double unit = node.flag("roi_relative") ? extent : 1;
      AxisBox box{axes[index], given("roi_start", 0)[index] * unit,
                  node.has("roi_end") ? given("roi_end", 0)[index] * unit : extent};
      if (std::min(box.from, box.to) < 0 || std::max(box.from, box.to) > extent ||
          box.from == box.to)
        throw SampleError(
            fmt::format("the region from {} to {} is empty or outside axis {}, of extent {}",
                        box.from, box.to, box.axis, extent));
      if (wanted[index] < 0) std::swap(box.from, box.to);
      old.push_back(std::abs(box.to - box.from));
      wanted[index] = std::abs(wanted[index]) * (node.has("scales") ? old.back() : 1);
      boxes.push_back(box);
    }
    wanted = settled_sizes(wanted, old, given("max_size", INFINITY), node.choice<SizeMode>("mode"));

    bool shrinks = false;
    for (std::size_t index = 0; AxisBox & box : boxes) {
      shape[box.axis] = whole_size(wanted[index], node);
      const auto size = static_cast<double>(shape[box.axis]);
      shrinks = shrinks || size < old[index];
      if (node.flag("subpixel_scale") && static_cast<float>(wanted[index]) != size) {
        const double pivot = std::lerp(box.from, box.to, given("alignment", 0.5)[index]);
        const double stretch = std::min(size / wanted[index], 10.0);
        box = {box.axis, pivot + (box.from - pivot) * stretch, pivot + (box.to - pivot) * stretch};
      }
      ++index;
    }
    const bool magnifies =
        !shrinks && node.has("mag_filter") && node.outputs[0].meaning != Meaning::mask;
    filter = {.kind = filter_named(magnifies ? node.text("mag_filter") : filter_name(node)),
              .antialias = node.flag("antialias"),
              .repeats_edge = true};
  }

  Shape shape;
  std::vector<AxisBox> boxes;
  Filter filter;
};

void resize_tensor(SampleContext& sample) {
  const Resizing plan(sample, sample.input(0).shape());
  resample_axes(sample, sample.input(0), sample.allocate_output(0, plan.shape), plan.boxes,
                plan.filter);
}

// The form for the height and width of an image, which can be fused with its decoder.
class ImageResize final : public ImageOperator {
 public:
  using ImageOperator::ImageOperator;

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    const Resizing plan(sample, {recipe.y.size, recipe.x.size});
    check_image_size(plan.shape[1], plan.shape[0]);
    for (const auto [axis, from, to] : plan.boxes)
      (axis == 0 ? recipe.y : recipe.x).scale_within(from, to, plan.shape[axis]);
    recipe.filter = plan.filter;
  }
};

bool resizes_an_image(const BoundNode& node) {
  return node.inputs[0].layout == "HWC" &&
         std::ranges::is_permutation(resized_axes(node), std::array{0, 1});
}

TensorSpec infer_tensor_resize(const BoundNode& node) {
  node.exclude_each_other({"sizes", "scales"});
  if (!node.has("sizes") && !node.has("scales"))
    throw GraphError("needs argument 'sizes' or 'scales'");
  const bool is_nearest = filter_name(node) == "nearest" && !node.has("mag_filter");
  if (!is_nearest && !resizes_an_image(node)) expect_pixel_type(node);
  const std::vector<int> axes = resized_axes(node);
  const bool is_known = !node.value("sizes").is_null() && !node.has("max_size") &&
                        node.choice<SizeMode>("mode") <= SizeMode::stretch;
  const std::vector<double> sizes =
      one_each(node.value("sizes").is_null() ? std::vector{0.0} : node.list<double>("sizes"),
               std::ssize(axes), "sizes", "axes");
  TensorSpec output = resampled(node, node.inputs[0]);
  for (std::size_t index = 0; index < axes.size(); ++index)
    output.shape[axes[index]] =
        is_known && sizes[index] != 0 ? whole_size(std::abs(sizes[index]), node) : kVaries;
  return output;
}

}  // namespace

void add_tensor_resize_operator(Registry& registry) {
  const auto list = [](const char* name, const char* doc) {
    return arg::reals(name, doc).within(-1e9, 1e9).per_sample();
  };
  registry.add(
      with_output(
          infer_tensor_resize,
          {.name = "tensor_resize",
           .doc = "Scales any axes, with DALI's rules for sizes and edges.",
           .tolerance = "DALI, within 1",
           .arguments = with_axes(
               "The axes to scale; by default all.",
               {list("sizes", "Their extents. 0 leaves one to `mode`, and a negative one mirrors."),
                list("scales", "The same, as factors."),
                arg::text("mode",
                          "`default` gives missing axes the mean factor of the others, and "
                          "`stretch` leaves them alone. The last two keep the aspect ratio.",
                          "default")
                    .one_of({"default", "stretch", "not_larger", "not_smaller"}),
                arg::reals("max_size", "A cap on the extents.").at_least(1),
                arg::text("size_rounding", "How they become whole.", "round")
                    .one_of({"round", "truncate", "ceil"}),
                arg::flag("subpixel_scale",
                          "Keeps the unrounded factor, and changes the region to suit.", true),
                list("alignment",
                     "The share of the region that then stays in place; by default 0.5.")
                    .within(0, 1),
                list("roi_start", "Where the region to scale starts."),
                list("roi_end", "Where it ends."),
                arg::flag("roi_relative", "Those two are shares of the extents."),
                arg::text("interp_type", "The filter. A mask takes nearest, as in `resize`.",
                          "linear")
                    .one_of(filter_names()),
                arg::text("mag_filter", "Another, for when no axis shrinks.")
                    .one_of(filter_names()),
                arg::flag("antialias", "Widens the filter when shrinking.", true)}),
           .supports_gpu = true,
           .fusion = FusionRole::resample,
           .fuses = resizes_an_image,
           .treatment = Treatment::states,
           .takes_image =
               [](const BoundNode& node) { return node.value("axis_names") == Value("HW"); }}),
      [](const BoundNode& node, const Resources& resources) {
        return (resizes_an_image(node) ? Registry::making<ImageResize>()
                                       : Registry::running(resize_tensor))(node, resources);
      });
}

}  // namespace headrace
