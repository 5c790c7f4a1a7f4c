// Operators that resample an image.

#include <fmt/format.h>

#include <algorithm>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/image/random_window.h"
#include "operators/image/volumes.h"
#include "operators/schema_parts.h"
#include "operators/sweeps/along_axis.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

Filter filter_of(const BoundNode& node) {
  return {.kind = filter_named(filter_name(node)),
          .antialias = node.flag("antialias"),
          .takes_first_edge = node.flag("nearest_edge")};
}

// In the order of the argument's choices.
enum class PassOrder : std::uint8_t { width_first, pillow_12, pillow_13 };

// Call it once both axes have been scaled.
Filter with_order(Filter filter, PassOrder order, const ImageRecipe& recipe) {
  const std::int64_t rows_lost = recipe.y.source_size - recipe.y.scaled_size;
  const std::int64_t columns_lost = recipe.x.source_size - recipe.x.scaled_size;
  const bool is_worth_it = order == PassOrder::pillow_12
                               ? recipe.y.source_size > 100 * recipe.x.source_size
                               : rows_lost > 2 * columns_lost;
  filter.is_height_first = order != PassOrder::width_first && rows_lost > 0 && is_worth_it &&
                           filter.kind != FilterKind::nearest;
  return filter;
}

PassOrder pass_order_of(const BoundNode& node) {
  const auto order = node.choice<PassOrder>("pass_order");
  if (order != PassOrder::width_first && node.vertex.device == Device::gpu)
    throw GraphError("on a GPU, 'pass_order' must be width_first");
  return order;
}

class Resize final : public ImageOperator {
 public:
  explicit Resize(const BoundNode& node)
      : ImageOperator(node),
        filter_(filter_of(node)),
        order_(pass_order_of(node)),
        size_(node, "size"),
        width_(node, "resize_x"),
        height_(node, "resize_y"),
        shorter_(node, "resize_shorter"),
        longer_(node, "resize_longer"),
        max_size_(node, "max_size") {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    const auto [width, height] = target_size(recipe.x.size, recipe.y.size, sample);
    check_image_size(width, height);
    recipe.x.scale(0, static_cast<double>(recipe.x.size), width);
    recipe.y.scale(0, static_cast<double>(recipe.y.size), height);
    recipe.filter = with_order(filter_, order_, recipe);
  }

 private:
  // A side that follows from the other is rounded down, as in torchvision.
  std::pair<std::int64_t, std::int64_t> target_size(std::int64_t width, std::int64_t height,
                                                    const SampleContext& sample) const {
    const auto given = [&](const SampleArgument& side) {
      return static_cast<std::int64_t>(sample.number(side));
    };
    const auto scaled = [](std::int64_t side, std::int64_t to, std::int64_t from) {
      return std::max<std::int64_t>(1, side * to / from);
    };
    if (size_.has_value()) {
      const std::vector<double> size = sample.numbers(size_);
      return {static_cast<std::int64_t>(size[1]), static_cast<std::int64_t>(size[0])};
    }
    if (width_.has_value() && height_.has_value()) return {given(width_), given(height_)};
    if (width_.has_value()) return {given(width_), scaled(height, given(width_), width)};
    if (height_.has_value()) return {scaled(width, given(height_), height), given(height_)};

    const auto [old_short, old_long] = std::minmax(width, height);
    std::int64_t new_long =
        longer_.has_value() ? given(longer_) : scaled(old_long, given(shorter_), old_short);
    std::int64_t new_short =
        longer_.has_value() ? scaled(old_short, new_long, old_long) : given(shorter_);
    if (max_size_.has_value() && new_long > given(max_size_)) {
      new_short = scaled(new_short, given(max_size_), new_long);
      new_long = given(max_size_);
    }
    return width <= height ? std::pair(new_short, new_long) : std::pair(new_long, new_short);
  }

  Filter filter_;
  PassOrder order_;
  SampleArgument size_;
  SampleArgument width_;
  SampleArgument height_;
  SampleArgument shorter_;
  SampleArgument longer_;
  SampleArgument max_size_;
};

class RandomResizedCrop final : public ImageOperator {
 public:
  explicit RandomResizedCrop(const BoundNode& node)
      : ImageOperator(node),
        filter_(filter_of(node)),
        order_(pass_order_of(node)),
        size_(node.list<std::int64_t>("size")),
        distribution_(window_distribution(node)) {
    if (node.inputs[0].meaning == Meaning::mask) return;
    for (const std::string& name : node.list<std::string>("interp_choices"))
      choices_.push_back(filter_named(name));
  }

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    const auto [window, whole, luck] = sample.decide([&] {
      const Extent image{recipe.x.size, recipe.y.size};
      RandomStream random = sample.random();
      return Decision{choose_window(image, distribution_, random), image, random.bits()};
    });
    scale_share(recipe.x, window.x, window.width, whole.width, size_[1]);
    scale_share(recipe.y, window.y, window.height, whole.height, size_[0]);
    Filter filter = filter_;
    if (!choices_.empty()) filter.kind = choices_[luck % choices_.size()];
    recipe.filter = with_order(filter, order_, recipe);
  }

 private:
  // The window, and the size of the image that it was chosen in. Other input sets scale it to their
  // own size. Keeping integers rather than shares means that an image of the same size gets exactly
  // the same window.
  struct Decision {
    Region window;
    Extent whole;
    std::uint64_t luck;  // Chooses the filter.
  };

  static void scale_share(AxisRecipe& axis, std::int64_t begin, std::int64_t size,
                          std::int64_t whole, std::int64_t new_size) {
    const auto own = [&](std::int64_t place) {
      return static_cast<double>(place * axis.size) / static_cast<double>(whole);
    };
    axis.scale(own(begin), own(begin + size), new_size);
  }

  Filter filter_;
  PassOrder order_;
  std::vector<std::int64_t> size_;
  WindowDistribution distribution_;
  std::vector<FilterKind> choices_;
};

void resize_volume(SampleContext& sample) {
  const std::vector<double> size = sample.numbers("size");
  Shape shape = sample.input(0).shape();
  std::vector<AxisBox> boxes;
  for (int axis = depth_axis(sample.node()); const double side : size) {
    boxes.push_back({axis, 0, static_cast<double>(shape[axis])});
    shape[axis++] = static_cast<std::int64_t>(side);
  }
  resample_axes(sample, sample.input(0), sample.allocate_output(0, shape), boxes,
                filter_of(sample.node()));
}

TensorSpec infer_resized_volume(const BoundNode& node) {
  if (!node.has("size"))
    throw GraphError("needs argument 'size' for a volume; tensor_resize has other ways to give it");
  expect_three(node, "size");
  node.exclude_each_other(
      {"size", "resize_shorter", "resize_longer", "resize_x", "resize_y", "max_size"});
  if (filter_name(node) != "nearest") expect_pixel_type(node);
  std::vector<std::int64_t> size = node.list<std::int64_t>("size");
  size.resize(3, kVaries);
  TensorSpec volume = resampled(node, node.inputs[0]);
  for (int axis = 0; axis < 3; ++axis) volume.shape[depth_axis(node) + axis] = size[axis];
  return volume;
}

std::vector<TensorSpec> infer_resize(const BoundNode& node) {
  node.exclude_each_other({"size", "resize_shorter", "resize_longer", "resize_x"});
  node.exclude_each_other({"size", "resize_shorter", "resize_longer", "resize_y"});
  const std::vector<std::string> ways = {"size", "resize_shorter", "resize_longer", "resize_x",
                                         "resize_y"};
  if (std::ranges::none_of(ways, [&](const std::string& way) { return node.has(way); })) {
    throw GraphError(fmt::format("needs one of the arguments {}", fmt::join(ways, ", ")));
  }
  if (node.has("max_size") && !node.has("resize_shorter"))
    throw GraphError("'max_size' needs 'resize_shorter'");
  const auto fixed = [&](const char* side) {
    return node.value(side).is_null() ? kVaries : node.integer(side);
  };
  std::vector<std::int64_t> size = node.list<std::int64_t>("size");
  if (size.empty()) size = {fixed("resize_y"), fixed("resize_x")};
  ImageSpec image = ImageSpec::of_input(node);
  image.extent = {size[1], size[0], image.extent.channels};
  return {resampled(node, image.tensor_spec())};
}

std::vector<TensorSpec> infer_random_crop(const BoundNode& node) {
  window_distribution(node);
  node.exclude_each_other({"interp_type", "interp_choices"});
  const std::vector<std::int64_t> size = node.list<std::int64_t>("size");
  check_image_size(size[1], size[0]);
  ImageSpec image = ImageSpec::of_input(node);
  image.extent = {size[1], size[0], image.extent.channels};
  return {resampled(node, image.tensor_spec())};
}

ArgumentSpec side_argument(const char* name, const char* doc) {
  return arg::integer(name, doc).per_sample().within(1, limits::kImageSide);
}

}  // namespace

void add_resize_operators(Registry& registry) {
  const ArgumentSpec size = arg::integers("size", "The output's height and width.")
                                .length(2)
                                .within(1, limits::kImageSide);
  const ArgumentSpec filter =
      arg::text(
          "interp_type",
          "The filter. A mask takes nearest, unless this is given in a call on that mask alone.",
          "linear")
          .one_of(filter_names());
  const ArgumentSpec antialias =
      arg::flag("antialias", "Widens the filter when shrinking. Nearest ignores it.", true);
  const ArgumentSpec order =
      arg::text("pass_order",
                "Which axis is filtered first, which can change uint8 pixels by a few levels. "
                "Pillow takes the width, but from release 12.2 the height of very tall images, and "
                "from 13 the height whenever that shrinks over twice as much. A GPU has only "
                "`width_first`.",
                "width_first")
          .one_of({"width_first", "pillow_12", "pillow_13"});
  ArgumentSpec varying_size = size;
  varying_size.per_sample = true;
  varying_size.volume_length = 3;
  const ArgumentSpec edge = arg::flag("nearest_edge",
                                      "Nearest takes the pixel under an output pixel's first edge, "
                                      "as PyTorch's does, and not under its centre.");
  ArgumentSpec required_size = size;
  required_size.required = true;
  std::vector<ArgumentSpec> crop_arguments = window_arguments();
  crop_arguments.insert(crop_arguments.begin(), required_size);
  crop_arguments.insert(
      crop_arguments.end(),
      {filter,
       arg::texts("interp_choices", "Filters to draw from, in place of `interp_type`.")
           .one_of(filter_names()),
       antialias, edge, order});

  add_with_volumes(
      registry,
      {
          .name = "resize",
          .doc = "Scales an image. A side that is not given keeps the aspect ratio, rounded down. "
                 "With antialiasing, uint8 results equal Pillow's.",
          .min_inputs = 1,
          .max_inputs = 1,
          .arguments = {varying_size, side_argument("resize_x", "The output's width."),
                        side_argument("resize_y", "The output's height."),
                        side_argument("resize_shorter", "The output's shorter side."),
                        side_argument("resize_longer", "The output's longer side."),
                        side_argument("max_size",
                                      "With `resize_shorter`, a cap on the longer side."),
                        filter, antialias, edge, order},
          .supports_gpu = true,
          .fusion = FusionRole::resample,
          .treatment = Treatment::states,
          .takes_image = always,
          .infer = infer_resize,
      },
      Registry::making<Resize>(), {{}, infer_resized_volume, resize_volume});
  registry.add<RandomResizedCrop>({
      .name = "random_resized_crop",
      .doc = "Scales a random window of an image to a fixed size. Input sets all get the window "
             "chosen for the first, in relative coordinates.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = crop_arguments,
      .supports_gpu = true,
      .random = true,
      .shares_decision = true,
      .fusion = FusionRole::resample,
      .treatment = Treatment::states,
      .takes_image = always,
      .infer = infer_random_crop,
  });
}

}  // namespace headrace
