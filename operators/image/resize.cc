// Operators that resample an image.

#include <fmt/format.h>

#include <algorithm>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/image/random_window.h"
#include "operators/schema_parts.h"

namespace headrace {
namespace {

// In the order of FilterKind.
const std::vector<std::string>& filter_names() {
  static const std::vector<std::string> names = {"nearest", "linear", "cubic", "lanczos"};
  return names;
}

Filter filter_of(const BoundNode& node) {
  const auto index = std::ranges::find(filter_names(), filter_name(node)) - filter_names().begin();
  return {static_cast<FilterKind>(index), node.flag("antialias")};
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
        distribution_(window_distribution(node)) {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    const auto [window, whole] = sample.decide([&] {
      const Extent image{recipe.x.size, recipe.y.size};
      return Decision{choose_window(image, distribution_, sample.random()), image};
    });
    scale_share(recipe.x, window.x, window.width, whole.width, size_[1]);
    scale_share(recipe.y, window.y, window.height, whole.height, size_[0]);
    recipe.filter = with_order(filter_, order_, recipe);
  }

 private:
  // The window, and the size of the image that it was chosen in. Other input sets scale it to their
  // own size. Keeping integers rather than shares means that an image of the same size gets exactly
  // the same window.
  struct Decision {
    Region window;
    Extent whole;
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
};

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
  ArgumentSpec required_size = size;
  required_size.required = true;
  std::vector<ArgumentSpec> crop_arguments = window_arguments();
  crop_arguments.insert(crop_arguments.begin(), required_size);
  crop_arguments.insert(crop_arguments.end(), {filter, antialias, order});

  registry.add<Resize>({
      .name = "resize",
      .doc = "Scales an image. A side that is not given keeps the aspect ratio, rounded down. "
             "With antialiasing, uint8 results equal Pillow's.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {varying_size, side_argument("resize_x", "The output's width."),
                    side_argument("resize_y", "The output's height."),
                    side_argument("resize_shorter", "The output's shorter side."),
                    side_argument("resize_longer", "The output's longer side."),
                    side_argument("max_size", "With `resize_shorter`, a cap on the longer side."),
                    filter, antialias, order},
      .supports_gpu = true,
      .fusion = FusionRole::resample,
      .treatment = Treatment::states,
      .takes_image = always,
      .infer = infer_resize,
  });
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
