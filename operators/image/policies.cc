// RandAugment and TrivialAugment, with torchvision's operations and ranges.

#include <fmt/format.h>

#include <cmath>

#include "operators/families.h"
#include "operators/image/enhance.h"
#include "operators/image/image_operator.h"
#include "operators/image/warp.h"

namespace headrace {
namespace {

enum class Change : std::uint8_t {
  identity,
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  rotate,
  brightness,
  color,
  contrast,
  sharpness,
  posterize,
  solarize,
  autocontrast,
  equalize
};

std::vector<std::string> change_names() {
  return {"identity",  "shear_x",    "shear_y",      "translate_x", "translate_y",
          "rotate",    "brightness", "color",        "contrast",    "sharpness",
          "posterize", "solarize",   "autocontrast", "equalize"};
}

// What the highest magnitude stands for.
struct Reach {
  double shear;
  double shift_share;
  double shift_pixels;
  double degrees;
  double factor;
  double bits;
};

constexpr Reach kRandAugment{0.3, 150.0 / 331, 0, 30, 0.9, 4};
constexpr Reach kTrivialAugment{0.99, 0, 32, 135, 0.99, 6};

class Policy final : public Operator {
 public:
  explicit Policy(const BoundNode& node)
      : is_trivial_(node.schema->find_argument("m") == nullptr),
        reach_(is_trivial_ ? kTrivialAugment : kRandAugment),
        count_(is_trivial_ ? 1 : node.integer("n")),
        bins_(node.integer("num_magnitude_bins")),
        is_linear_(filter_name(node) == "linear"),
        is_mask_(node.inputs[0].meaning == Meaning::mask),
        fill_(node.list<double>("fill_value")) {
    const std::vector<std::string> names = change_names();
    for (const std::string& name :
         node.has("operations") ? node.list<std::string>("operations") : names)
      changes_.push_back(static_cast<Change>(std::ranges::find(names, name) - names.begin()));
    if (changes_.empty()) throw GraphError("argument 'operations' is empty");
  }

  void run(SampleContext& sample) const override {
    RandomStream random = sample.random();
    Tensor image = sample.input(0);
    const Tensor& output = sample.allocate_output(0, image.shape());
    for (std::int64_t left = count_; left-- > 0;) {
      const Change change = changes_[random.below(std::ssize(changes_))];
      const std::int64_t bin = is_trivial_ ? random.below(bins_) : sample.integer("m");
      if (bin >= bins_)
        throw SampleError(fmt::format("argument 'm' must be below {}, not {}", bins_, bin));
      const double level = static_cast<double>(bin) / static_cast<double>(bins_ - 1);
      Tensor next = left == 0 ? output : sample.scratch(image.dtype(), image.shape());
      apply(sample, change, random.below(2) == 0 ? level : -level, image, next);
      image = next;
    }
  }

 private:
  // `level` is the magnitude as a share of the highest, with a random sign, so it is from -1 to 1.
  void apply(SampleContext& sample, Change change, double level, const Tensor& from,
             Tensor& to) const {
    const Extent extent = extent_of(from.shape());
    const auto move = [&](const AffineMap& map) { warp(sample, from, to, map, is_linear_, fill_); };
    const auto shift = [&](std::int64_t side) {
      return std::trunc(level *
                        (reach_.shift_pixels + reach_.shift_share * static_cast<double>(side)));
    };
    const double factor = 1 + level * reach_.factor;
    // A mask moves with its image, and has no colours to change.
    switch (is_mask_ && change > Change::rotate ? Change::identity : change) {
      case Change::identity:
        return enhance::posterize(from, to, 8);
      case Change::shear_x:
        return move({1, level * reach_.shear, 0, 0, 1, 0});
      case Change::shear_y:
        return move({1, 0, 0, level * reach_.shear, 1, 0});
      case Change::translate_x:
        return move({1, 0, -shift(extent.width), 0, 1, 0});
      case Change::translate_y:
        return move({1, 0, 0, 0, 1, -shift(extent.height)});
      case Change::rotate:
        return move(rotation(level * reach_.degrees, extent, extent));
      case Change::brightness:
        return enhance::brightness(from, to, factor);
      case Change::color:
        return enhance::color(from, to, factor);
      case Change::contrast:
        return enhance::contrast(from, to, factor);
      case Change::sharpness:
        return enhance::sharpness(from, to, factor);
      case Change::posterize:
        return enhance::posterize(
            from, to, 8 - static_cast<int>(std::nearbyint(std::abs(level) * reach_.bits)));
      case Change::solarize:
        return enhance::solarize(from, to, 255 * (1 - std::abs(level)));
      case Change::autocontrast:
        return enhance::autocontrast(from, to);
      case Change::equalize:
        return enhance::equalize(from, to);
    }
  }

  bool is_trivial_;
  Reach reach_;
  std::int64_t count_;
  std::int64_t bins_;
  bool is_linear_;
  bool is_mask_;
  std::vector<double> fill_;
  std::vector<Change> changes_;
};

void add_policy(Registry& registry, const char* name, const char* doc,
                std::vector<ArgumentSpec> arguments) {
  arguments.insert(
      arguments.end(),
      {arg::integer("num_magnitude_bins", "How many magnitudes there are.", 31).within(2, 1000),
       arg::text("interp_type",
                 "The filter of shears and rotations. A mask takes only the operations that move "
                 "pixels, by nearest.",
                 "nearest")
           .one_of({"nearest", "linear"}),
       arg::reals("fill_value", "Outside the image, for all channels or for each.", 0),
       arg::texts("operations", "A list of those to draw from; by default all.")
           .one_of(change_names())});
  registry.add<Policy>(
      with_output([](const BoundNode& node) { return resampled(node, enhance::infer(node)); },
                  {.name = name,
                   .doc = doc,
                   .tolerance = "torchvision's operations on Pillow, within 1; "
                                "nearest picks the same pixels, but for ties",
                   .arguments = std::move(arguments),
                   .random = true,
                   .treatment = Treatment::states,
                   .takes_image = always}));
}

}  // namespace

void add_policy_operators(Registry& registry) {
  add_policy(registry, "rand_augment",
             "RandAugment: applies random operations of one magnitude to a uint8 image.",
             {arg::integer("n", "How many.", 2).within(1, 100),
              arg::integer("m", "The magnitude.", 9).at_least(0).per_sample()});
  add_policy(registry, "trivial_augment_wide",
             "TrivialAugment: applies one random operation of a random magnitude to a uint8 image.",
             {});
}

}  // namespace headrace
