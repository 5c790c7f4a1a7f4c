// RandAugment, TrivialAugment, AutoAugment and AugMix, with torchvision's operations and ranges.
#include <fmt/format.h>

#include <cmath>

#include "operators/families.h"
#include "operators/image/edits.h"
#include "operators/image/image_operator.h"

namespace headrace {
namespace {

// In the order of Change.
std::vector<std::string> change_names() {
  return {"identity",  "shear_x",    "shear_y",      "translate_x", "translate_y",
          "rotate",    "brightness", "color",        "contrast",    "sharpness",
          "posterize", "solarize",   "autocontrast", "equalize",    "invert"};
}

// Those that `operations` names, or else those from `first` to equalize.
std::vector<Change> changes_of(const BoundNode& node, Change first) {
  const std::vector<std::string> names = change_names();
  std::vector<std::string> chosen(names.begin() + static_cast<int>(first), names.end() - 1);
  if (node.has("operations")) chosen = node.list<std::string>("operations");
  if (chosen.empty()) throw GraphError("argument 'operations' is empty");
  std::vector<Change> changes;
  changes.reserve(chosen.size());
  for (const std::string& name : chosen)
    changes.push_back(static_cast<Change>(std::ranges::find(names, name) - names.begin()));
  return changes;
}

// What the highest magnitude stands for.
struct Strongest {
  double shear;
  double shift_share;
  double shift_pixels;
  double degrees;
  double factor;
  double lost_bits;
  int bits;  // At the lowest magnitude.
};
constexpr Strongest kRandAugment{0.3, 150.0 / 331, 0, 30, 0.9, 4, 8};
constexpr Strongest kTrivialAugment{0.99, 0, 32, 135, 0.99, 6, 8};
constexpr Strongest kAugMix{0.3, 1.0 / 3, 0, 30, 0.9, 4, 4};

class Policy : public Operator {
 protected:
  Policy(const BoundNode& node, Strongest strongest, std::int64_t bins)
      : bins_(bins),
        style_{node.list<double>("fill_value")},
        strongest_(strongest),
        filter_(filter_named(filter_name(node))) {}

  // It draws the sign.
  Edit edit_for(Change change, std::int64_t bin, const SampleContext& sample,
                RandomStream& random) const {
    const auto highest = static_cast<double>(bins_ - 1);
    const double size = static_cast<double>(bin) / highest;
    const double level = random.below(2) == 0 ? size : -size;
    const Extent extent = extent_of(sample.input(0).shape());
    // torchvision has these in float32, where a whole number is one exactly.
    const auto shift = [&](std::int64_t side) {
      return -std::trunc(static_cast<float>(
          level * (strongest_.shift_pixels + strongest_.shift_share * static_cast<double>(side))));
    };
    double amount = 1 + level * strongest_.factor;
    if (change == Change::shear_x || change == Change::shear_y) amount = level * strongest_.shear;
    if (change == Change::translate_x) amount = shift(extent.width);
    if (change == Change::translate_y) amount = shift(extent.height);
    if (change == Change::rotate) amount = level * strongest_.degrees;
    if (change == Change::equalize) amount = 0;
    if (change == Change::posterize)
      amount = std::nearbyint(strongest_.bits - size * strongest_.lost_bits);
    if (change == Change::solarize) amount = static_cast<float>(255 * (1 - size));
    return {change, amount, filter_};
  }

  void finish(SampleContext& sample, std::vector<Edit> edits) const {
    apply_edits(sample, sample.input(0), sample.allocate_output(0, sample.input(0).shape()),
                std::move(edits), style_);
  }

  std::int64_t bins_;
  EditStyle style_;

 private:
  Strongest strongest_;
  FilterKind filter_;
};

// TrivialAugment is RandAugment with one operation, whose magnitude is drawn too.
template <bool IsTrivial>
class RandAugment final : public Policy {
 public:
  explicit RandAugment(const BoundNode& node)
      : Policy(node, IsTrivial ? kTrivialAugment : kRandAugment,
               node.integer("num_magnitude_bins")),
        count_(IsTrivial ? 1 : node.integer("n")),
        changes_(changes_of(node, Change::identity)) {}

  void run(SampleContext& sample) const override {
    RandomStream random = sample.random();
    std::vector<Edit> edits(count_);
    for (Edit& edit : edits) {
      const Change change = changes_[random.below(std::ssize(changes_))];
      const std::int64_t bin = IsTrivial ? random.below(bins_) : sample.integer("m");
      if (bin >= bins_)
        throw SampleError(fmt::format("argument 'm' must be below {}, not {}", bins_, bin));
      edit = edit_for(change, bin, sample, random);
    }
    finish(sample, std::move(edits));
  }

 private:
  std::int64_t count_;
  std::vector<Change> changes_;
};

struct LearnedStep {
  Change change;
  int tenths;  // Its chance.
  int bin;
};

// The policies of Cubuk and others, "AutoAugment: Learning augmentation strategies from data",
// 2019, tables 7 to 9. Each is 25 pairs of steps.
const std::array<LearnedStep, 50>& learned_policy(int index) {
  using enum Change;
  static constexpr std::array<std::array<LearnedStep, 50>, 3> kPolicies = {{
      // ImageNet
      {{{posterize, 4, 8}, {rotate, 6, 9},    {solarize, 6, 5},  {autocontrast, 6, 0},
        {equalize, 8, 0},  {equalize, 6, 0},  {posterize, 6, 7}, {posterize, 6, 6},
        {equalize, 4, 0},  {solarize, 2, 4},  {equalize, 4, 0},  {rotate, 8, 8},
        {solarize, 6, 3},  {equalize, 6, 0},  {posterize, 8, 5}, {equalize, 10, 0},
        {rotate, 2, 3},    {solarize, 6, 8},  {equalize, 6, 0},  {posterize, 4, 6},
        {rotate, 8, 8},    {color, 4, 0},     {rotate, 4, 9},    {equalize, 6, 0},
        {equalize, 0, 0},  {equalize, 8, 0},  {invert, 6, 0},    {equalize, 10, 0},
        {color, 6, 4},     {contrast, 10, 8}, {rotate, 8, 8},    {color, 10, 2},
        {color, 8, 8},     {solarize, 8, 7},  {sharpness, 4, 7}, {invert, 6, 0},
        {shear_x, 6, 5},   {equalize, 10, 0}, {color, 4, 0},     {equalize, 6, 0},
        {equalize, 4, 0},  {solarize, 2, 4},  {solarize, 6, 5},  {autocontrast, 6, 0},
        {invert, 6, 0},    {equalize, 10, 0}, {color, 6, 4},     {contrast, 10, 8},
        {equalize, 8, 0},  {equalize, 6, 0}}},
      // CIFAR-10
      {{{invert, 1, 0},       {contrast, 2, 6},     {rotate, 7, 2},      {translate_x, 3, 9},
        {sharpness, 8, 1},    {sharpness, 9, 3},    {shear_y, 5, 8},     {translate_y, 7, 9},
        {autocontrast, 5, 0}, {equalize, 9, 0},     {shear_y, 2, 7},     {posterize, 3, 7},
        {color, 4, 3},        {brightness, 6, 7},   {sharpness, 3, 9},   {brightness, 7, 9},
        {equalize, 6, 0},     {equalize, 5, 0},     {contrast, 6, 7},    {sharpness, 6, 5},
        {color, 7, 7},        {translate_x, 5, 8},  {equalize, 3, 0},    {autocontrast, 4, 0},
        {translate_y, 4, 3},  {sharpness, 2, 6},    {brightness, 9, 6},  {color, 2, 8},
        {solarize, 5, 2},     {invert, 0, 0},       {equalize, 2, 0},    {autocontrast, 6, 0},
        {equalize, 2, 0},     {equalize, 6, 0},     {color, 9, 9},       {equalize, 6, 0},
        {autocontrast, 8, 0}, {solarize, 2, 8},     {brightness, 1, 3},  {color, 7, 0},
        {solarize, 4, 5},     {autocontrast, 9, 0}, {translate_y, 9, 9}, {translate_y, 7, 9},
        {autocontrast, 9, 0}, {solarize, 8, 3},     {equalize, 8, 0},    {invert, 1, 0},
        {translate_y, 7, 9},  {autocontrast, 9, 0}}},
      // SVHN
      {{{shear_x, 9, 4},  {invert, 2, 0},       {shear_y, 9, 8},  {invert, 7, 0},
        {equalize, 6, 0}, {solarize, 6, 6},     {invert, 9, 0},   {equalize, 6, 0},
        {equalize, 6, 0}, {rotate, 9, 3},       {shear_x, 9, 4},  {autocontrast, 8, 0},
        {shear_y, 9, 8},  {invert, 4, 0},       {shear_y, 9, 5},  {solarize, 2, 6},
        {invert, 9, 0},   {autocontrast, 8, 0}, {equalize, 6, 0}, {rotate, 9, 3},
        {shear_x, 9, 4},  {solarize, 3, 3},     {shear_y, 8, 8},  {invert, 7, 0},
        {equalize, 9, 0}, {translate_y, 6, 6},  {invert, 9, 0},   {equalize, 6, 0},
        {contrast, 3, 3}, {rotate, 8, 4},       {invert, 8, 0},   {translate_y, 0, 2},
        {shear_y, 7, 6},  {solarize, 4, 8},     {invert, 6, 0},   {rotate, 8, 4},
        {shear_y, 3, 7},  {translate_x, 9, 3},  {shear_x, 1, 6},  {invert, 6, 0},
        {solarize, 7, 2}, {translate_y, 6, 7},  {shear_y, 8, 4},  {invert, 8, 0},
        {shear_x, 7, 9},  {translate_y, 8, 3},  {shear_y, 8, 5},  {autocontrast, 7, 0},
        {shear_x, 7, 2},  {invert, 1, 0}}},
  }};
  return kPolicies[index];
}

class AutoAugment final : public Policy {
 public:
  explicit AutoAugment(const BoundNode& node)
      : Policy(node, kRandAugment, 10), steps_(learned_policy(node.choice<int>("policy"))) {}

  void run(SampleContext& sample) const override {
    RandomStream random = sample.random();
    std::vector<Edit> edits;
    for (const auto [change, tenths, bin] :
         steps_.subspan(2 * random.below(std::ssize(steps_) / 2), 2)) {
      if (random.below(10) >= tenths) continue;
      edits.push_back(edit_for(change, bin, sample, random));
      // torchvision's shears are float32, which decides the many ties that ninths give.
      if (change <= Change::shear_y) edits.back().amount = static_cast<float>(edits.back().amount);
    }
    finish(sample, std::move(edits));
  }

 private:
  std::span<const LearnedStep> steps_;
};

class AugMix final : public Policy {
 public:
  explicit AugMix(const BoundNode& node)
      : Policy(node, kAugMix, 10), changes_(changes_of(node, Change::shear_x)) {
    style_.as_tensor = true;  // torchvision turns even a PIL image into one for this.
  }

  void run(SampleContext& sample) const override {
    const BoundNode& node = sample.node();
    RandomStream random = sample.random();
    const double alpha = node.real("alpha");
    const double kept = random.beta(alpha, alpha);
    std::vector<EditChain> chains = {{kept}};
    for (const double share : random.dirichlet(std::vector(node.integer("mixture_width"), alpha))) {
      const std::int64_t depth = node.integer("chain_depth");
      EditChain& chain = chains.emplace_back(EditChain{share * (1 - kept)});
      chain.edits.resize(depth > 0 ? depth : 1 + random.below(3));
      for (Edit& edit : chain.edits) {
        const Change change = changes_[random.below(std::ssize(changes_))];
        edit = edit_for(change, random.below(node.integer("severity")), sample, random);
      }
    }
    mix_chains(sample, chains, 1, style_);
  }

 private:
  std::vector<Change> changes_;
};

Schema policy_schema(const char* name, const char* doc, std::vector<ArgumentSpec> arguments) {
  arguments.push_back(arg::text("interp_type",
                                "The filter of shears and rotations. A mask takes only the "
                                "operations that move pixels, by nearest.",
                                "nearest")
                          .one_of({"nearest", "linear", "cubic"}));
  return edit_schema({.name = name,
                      .doc = doc,
                      .tolerance = "torchvision's operations on Pillow, within 1; nearest picks "
                                   "the same pixels, but for ties",
                      .arguments = std::move(arguments),
                      .random = true},
                     /*moves=*/true);
}

}  // namespace

void add_policy_operators(Registry& registry) {
  const ArgumentSpec bins =
      arg::integer("num_magnitude_bins", "How many magnitudes there are.", 31).within(2, 1000);
  const auto operations = [](const char* usual) {
    return arg::texts("operations",
                      fmt::format("A list of those to draw from; by default all but {}.", usual))
        .one_of(change_names());
  };
  registry.add<RandAugment<false>>(policy_schema(
      "rand_augment", "RandAugment: applies random operations of one magnitude to a uint8 image.",
      {arg::integer("n", "How many.", 2).within(0, 100),
       arg::integer("m", "The magnitude.", 9).at_least(0).per_sample(), bins,
       operations("invert")}));
  registry.add<RandAugment<true>>(policy_schema(
      "trivial_augment_wide",
      "TrivialAugment: applies one random operation of a random magnitude to a uint8 image.",
      {bins, operations("invert")}));
  registry.add<AutoAugment>(
      policy_schema("auto_augment",
                    "AutoAugment: applies one of 25 learned pairs of operations to a uint8 image.",
                    {arg::text("policy", "The data that they were learned on.", "imagenet")
                         .one_of({"imagenet", "cifar10", "svhn"})}));
  registry.add<AugMix>(edit_schema(
      {.name = "aug_mix",
       .doc =
           "AugMix: blends a uint8 image with the results of several random chains of operations.",
       .tolerance = "torchvision, within 1 for each operation",
       .arguments =
           {arg::integer("severity", "Magnitudes are drawn from this many of 10.", 3).within(1, 10),
            arg::integer("mixture_width", "How many chains.", 3).within(1, 100),
            arg::integer("chain_depth", "The operations in each. -1 draws 1 to 3.", -1)
                .within(-1, 100),
            arg::real("alpha", "Of the beta and Dirichlet distributions of the weights.", 1)
                .within(1e-3, 1e6),
            operations("identity and invert"),
            arg::text("interp_type", "The filter of shears and rotations.", "linear")
                .one_of({"nearest", "linear"}),
            arg::reals("fill_value", "Outside the image, for all channels or for each.", 0)},
       .random = true}));
}

}  // namespace headrace
