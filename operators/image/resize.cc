// Operators that resample an image.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "operators/families.h"
#include "operators/image/image_operator.h"

namespace headrace {
namespace {

// In the order of FilterKind.
const std::vector<std::string>& filter_names() {
  static const std::vector<std::string> names = {"nearest", "linear", "cubic", "lanczos"};
  return names;
}

Filter filter_of(const BoundNode& node) {
  const auto index = std::ranges::find(filter_names(), node.text("interp_type")) - filter_names().begin();
  return {static_cast<FilterKind>(index), node.flag("antialias")};
}

class Resize final : public ImageOperator {
 public:
  explicit Resize(const BoundNode& node)
      : ImageOperator(node), filter_(filter_of(node)), size_(node, "size"), width_(node, "resize_x"), height_(node, "resize_y"),
        shorter_(node, "resize_shorter"), longer_(node, "resize_longer"), max_size_(node, "max_size") {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    const auto [width, height] = target_size(recipe.x.size, recipe.y.size, sample);
    check_image_size(width, height);
    recipe.x.scale(0, static_cast<double>(recipe.x.size), width);
    recipe.y.scale(0, static_cast<double>(recipe.y.size), height);
    recipe.filter = filter_;
  }

 private:
  // A side that follows from the other is rounded down, as in torchvision.
  std::pair<std::int64_t, std::int64_t> target_size(std::int64_t width, std::int64_t height, const SampleContext& sample) const {
    const auto given = [&](const SampleArgument& side) { return static_cast<std::int64_t>(sample.number(side)); };
    const auto scaled = [](std::int64_t side, std::int64_t to, std::int64_t from) { return std::max<std::int64_t>(1, side * to / from); };
    if (size_.has_value()) {
      const std::vector<double> size = sample.numbers(size_);
      return {static_cast<std::int64_t>(size[1]), static_cast<std::int64_t>(size[0])};
    }
    if (width_.has_value() && height_.has_value()) return {given(width_), given(height_)};
    if (width_.has_value()) return {given(width_), scaled(height, given(width_), width)};
    if (height_.has_value()) return {scaled(width, given(height_), height), given(height_)};

    const auto [old_short, old_long] = std::minmax(width, height);
    std::int64_t new_long = longer_.has_value() ? given(longer_) : scaled(old_long, given(shorter_), old_short);
    std::int64_t new_short = longer_.has_value() ? scaled(old_short, new_long, old_long) : given(shorter_);
    if (max_size_.has_value() && new_long > given(max_size_)) {
      new_short = scaled(new_short, given(max_size_), new_long);
      new_long = given(max_size_);
    }
    return width <= height ? std::pair(new_short, new_long) : std::pair(new_long, new_short);
  }

  Filter filter_;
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
      : ImageOperator(node), filter_(filter_of(node)), size_(node.list<std::int64_t>("size")), area_(node.list<double>("random_area")),
        aspect_(node.list<double>("random_aspect_ratio")), attempts_(node.integer("num_attempts")) {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    const Window window = sample.decide([&] {
      return choose(static_cast<double>(recipe.x.size), static_cast<double>(recipe.y.size), sample.random());
    });
    window.x.apply(recipe.x, size_[1]);
    window.y.apply(recipe.y, size_[0]);
    recipe.filter = filter_;
  }

 private:
  // A share of an axis, kept as whole pixels out of `whole` so that equal sizes get equal pixels.
  struct Share {
    double begin;
    double size;
    double whole;

    void apply(AxisRecipe& axis, std::int64_t new_size) const {
      const auto own = static_cast<double>(axis.size);
      axis.scale(begin * own / whole, (begin + size) * own / whole, new_size);
    }
  };
  struct Window {
    Share x;
    Share y;
  };

  // torchvision's distribution: an even area, a log-even aspect, and a central window if none fits.
  Window choose(double width, double height, RandomStream random) const {
    const auto place = [&](double size, double whole) {
      return Share{static_cast<double>(random.below(static_cast<std::int64_t>(whole - size) + 1)), size, whole};
    };
    for (std::int64_t attempt = 0; attempt < attempts_; ++attempt) {
      const double area = width * height * random.uniform(area_[0], area_[1]);
      const double aspect = std::exp(random.uniform(std::log(aspect_[0]), std::log(aspect_[1])));
      const double columns = std::nearbyint(std::sqrt(area * aspect));
      const double rows = std::nearbyint(std::sqrt(area / aspect));
      if (columns >= 1 && columns <= width && rows >= 1 && rows <= height) return {place(columns, width), place(rows, height)};
    }
    const auto central = [](double wanted, double whole) {
      const double size = std::clamp(std::nearbyint(wanted), 1.0, whole);
      return Share{std::floor((whole - size) / 2), size, whole};
    };
    return {central(height * aspect_[1], width), central(width / aspect_[0], height)};
  }

  Filter filter_;
  std::vector<std::int64_t> size_;
  std::vector<double> area_;
  std::vector<double> aspect_;
  std::int64_t attempts_;
};

std::vector<TensorSpec> infer_resize(const BoundNode& node) {
  node.exclude_each_other({"size", "resize_shorter", "resize_longer", "resize_x"});
  node.exclude_each_other({"size", "resize_shorter", "resize_longer", "resize_y"});
  const std::vector<std::string> ways = {"size", "resize_shorter", "resize_longer", "resize_x", "resize_y"};
  if (std::ranges::none_of(ways, [&](const std::string& way) { return node.has(way); })) {
    throw GraphError(fmt::format("needs one of the arguments {}", fmt::join(ways, ", ")));
  }
  if (node.has("max_size") && !node.has("resize_shorter")) throw GraphError("'max_size' needs 'resize_shorter'");
  const auto fixed = [&](const char* side) { return node.value(side).is_null() ? kVaries : node.integer(side); };
  std::vector<std::int64_t> size = node.list<std::int64_t>("size");
  if (size.empty()) size = {fixed("resize_y"), fixed("resize_x")};
  ImageSpec image = ImageSpec::of_input(node);
  image.extent = {size[1], size[0], image.extent.channels};
  return {image.tensor_spec()};
}

std::vector<TensorSpec> infer_random_crop(const BoundNode& node) {
  for (const char* name : {"random_area", "random_aspect_ratio"}) {
    const std::vector<double> range = node.list<double>(name);
    if (range[0] <= 0 || range[0] > range[1]) {
      throw GraphError(fmt::format("argument '{}' must be above 0 and rise, but is [{}, {}]", name, range[0], range[1]));
    }
  }
  const std::vector<std::int64_t> size = node.list<std::int64_t>("size");
  check_image_size(size[1], size[0]);
  ImageSpec image = ImageSpec::of_input(node);
  image.extent = {size[1], size[0], image.extent.channels};
  return {image.tensor_spec()};
}

ArgumentSpec side_argument(const char* name, const char* doc) {
  return {.name = name, .type = ArgumentType::integer, .doc = doc, .per_sample = true, .minimum = 1, .maximum = limits::kImageSide};
}

}  // namespace

void add_resize_operators(Registry& registry) {
  const ArgumentSpec size{.name = "size", .type = ArgumentType::integers, .doc = "The output's height and width.", .length = 2, .minimum = 1, .maximum = limits::kImageSide};
  const ArgumentSpec filter{.name = "interp_type", .type = ArgumentType::text, .doc = "The filter.", .fallback = "linear", .choices = filter_names()};
  const ArgumentSpec antialias{.name = "antialias", .type = ArgumentType::flag, .doc = "Widens the filter when shrinking. Nearest ignores it.", .fallback = true};
  ArgumentSpec varying_size = size;
  varying_size.per_sample = true;
  ArgumentSpec required_size = size;
  required_size.required = true;

  registry.add<Resize>({
      .name = "resize",
      .doc = "Scales an image. A side that is not given keeps the aspect ratio, rounded down. "
             "With antialiasing, uint8 results equal Pillow's.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {varying_size,
                    side_argument("resize_x", "The output's width."),
                    side_argument("resize_y", "The output's height."),
                    side_argument("resize_shorter", "The output's shorter side."),
                    side_argument("resize_longer", "The output's longer side."),
                    side_argument("max_size", "With `resize_shorter`, a cap on the longer side."),
                    filter, antialias},
      .fusion = FusionRole::resample,
      .infer = infer_resize,
  });
  registry.add<RandomResizedCrop>({
      .name = "random_resized_crop",
      .doc = "Scales a random window of an image to a fixed size. Input sets all get the window "
             "chosen for the first, in relative coordinates.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {
          required_size,
          {.name = "random_area", .type = ArgumentType::reals, .doc = "The range of the window's share of the image.", .fallback = std::vector{0.08, 1.0}, .length = 2, .maximum = 1},
          {.name = "random_aspect_ratio", .type = ArgumentType::reals, .doc = "The range of the window's width over its height.", .fallback = std::vector{3.0 / 4, 4.0 / 3}, .length = 2},
          {.name = "num_attempts", .type = ArgumentType::integer, .doc = "Draws to try before taking a central window.", .fallback = 10, .minimum = 1, .maximum = 10'000},
          filter, antialias},
      .random = true,
      .shares_decision = true,
      .fusion = FusionRole::resample,
      .infer = infer_random_crop,
  });
}

}  // namespace headrace
