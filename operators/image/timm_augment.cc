// timm's RandAugment, AutoAugment and AugMix. They share one set of operations, whose magnitudes
// run from 0 to 10 and need not be whole.
#include <fmt/format.h>

#include <cmath>

#include "operators/families.h"
#include "operators/image/edits.h"
#include "operators/image/image_operator.h"

namespace headrace {
namespace {

// What an operation makes its amount from.
struct TimmDraw {
  double level;  // The magnitude over 10.
  double sign;
  double chance;  // From 0 to 1.
  Extent extent;
  const BoundNode& node;
};

struct TimmOperation {
  const char* name;
  Change change;
  double (*amount)(const TimmDraw&);
};

constexpr std::size_t kUsualOperations = 15;  // They come first: those of `rand-inc1`.

std::span<const TimmOperation> timm_operations() {
  using enum Change;
  using Draw = const TimmDraw&;
  static constexpr auto kNone = [](Draw) { return 0.0; };
  static constexpr auto kFactor = [](Draw draw) { return draw.level * 1.8 + 0.1; };
  static constexpr auto kRising = [](Draw draw) {
    return std::max(0.1, 1 + draw.sign * draw.level * 0.9);
  };
  static constexpr auto kShear = [](Draw draw) { return draw.sign * draw.level * 0.3; };
  static constexpr auto kShift = [](Draw draw) {
    return draw.sign * draw.level * draw.node.real("translate_const");
  };
  static constexpr auto kShare = [](Draw draw) {
    return draw.sign * draw.level * draw.node.real("translate_pct");
  };
  static constexpr auto kBits = [](Draw draw) { return std::trunc(draw.level * 4); };
  static constexpr auto kThreshold = [](Draw draw) {
    return std::min(256.0, std::trunc(draw.level * 256));
  };
  static constexpr std::array kOperations = std::to_array<TimmOperation>({
      {"autocontrast", autocontrast, kNone},
      {"equalize", equalize, kNone},
      {"invert", invert, kNone},
      {"rotate", rotate, [](Draw draw) { return draw.sign * draw.level * 30; }},
      {"posterizeincreasing", posterize, [](Draw draw) { return 4 - kBits(draw); }},
      {"solarizeincreasing", solarize, [](Draw draw) { return 256 - kThreshold(draw); }},
      {"solarizeadd", solarize_add,
       [](Draw draw) { return std::min(128.0, std::trunc(draw.level * 110)); }},
      {"colorincreasing", color, kRising},
      {"contrastincreasing", contrast, kRising},
      {"brightnessincreasing", brightness, kRising},
      {"sharpnessincreasing", sharpness, kRising},
      {"shearx", shear_x, kShear},
      {"sheary", shear_y, kShear},
      {"translatexrel", translate_x,
       [](Draw draw) { return kShare(draw) * static_cast<double>(draw.extent.width); }},
      {"translateyrel", translate_y,
       [](Draw draw) { return kShare(draw) * static_cast<double>(draw.extent.height); }},
      {"posterize", posterize, kBits},
      {"posterizeoriginal", posterize, [](Draw draw) { return 4 + kBits(draw); }},
      {"solarize", solarize, kThreshold},
      {"color", color, kFactor},
      {"contrast", contrast, kFactor},
      {"brightness", brightness, kFactor},
      {"sharpness", sharpness, kFactor},
      {"translatex", translate_x, kShift},
      {"translatey", translate_y, kShift},
      {"desaturate", color, [](Draw draw) { return 1 - std::min(1.0, 0.5 + 0.5 * draw.level); }},
      {"gaussianblur", blur, [](Draw draw) { return std::min(2.0, 0.1 + 1.9 * draw.level); }},
      {"gaussianblurrand", blur,
       [](Draw draw) { return 0.1 + (2 * std::min(1.0, draw.level) - 0.1) * draw.chance; }},
  });
  return kOperations;
}

std::vector<std::string> timm_names(std::size_t count) {
  std::vector<std::string> names;
  for (const TimmOperation& operation : timm_operations().first(count))
    names.emplace_back(operation.name);
  return names;
}

enum class TimmMode : std::uint8_t { rand, policy, augmix };

class TimmAugment final : public Operator {
 public:
  explicit TimmAugment(const BoundNode& node)
      : node_(node),
        mode_(node.choice<TimmMode>("mode")),
        layers_(node.integer("layers")),
        weights_(node.list<double>("weights")),
        style_{node.list<double>("fill_value")} {
    const std::vector<std::string> known = timm_names(timm_operations().size());
    for (const std::string& name : node.list<std::string>("operations"))
      operations_.push_back(timm_operations()[std::ranges::find(known, name) - known.begin()]);
    const std::int64_t count = std::ssize(operations_);
    if (count == 0) throw GraphError("argument 'operations' is empty");
    chances_ = one_each(node.list<double>("probabilities"), count, "probabilities", "operations");
    magnitudes_ = one_each(node.list<double>("magnitudes"), count, "magnitudes", "operations");
    if (mode_ == TimmMode::policy && (layers_ == 0 || count % layers_ != 0))
      throw GraphError(
          fmt::format("{} operations do not make groups of {} layers", count, layers_));
    if (node.has("weights") && (mode_ != TimmMode::rand || std::ssize(weights_) != count ||
                                count - std::ranges::count(weights_, 0.0) < layers_))
      throw GraphError(
          "argument 'weights' needs the mode rand, one value for each operation, and at least "
          "'layers' above 0");
    if (mode_ == TimmMode::augmix && node.inputs[0].meaning == Meaning::mask)
      throw GraphError("a mask cannot be blended");
  }

  void run(SampleContext& sample) const override {
    RandomStream random = sample.random();
    const Extent extent = extent_of(sample.input(0).shape());
    if (mode_ != TimmMode::augmix) {
      return apply_edits(sample, sample.input(0),
                         sample.allocate_output(0, sample.input(0).shape()),
                         draw_chain(layers_, extent, random), style_);
    }
    const double alpha = node_.real("alpha");
    std::vector<EditChain> chains;
    for (const double weight : random.dirichlet(std::vector(node_.integer("mixture_width"), alpha)))
      chains.push_back(
          {weight, draw_chain(layers_ > 0 ? layers_ : 1 + random.below(3), extent, random)});
    mix_chains(sample, chains, random.beta(alpha, alpha), style_);
  }

 private:
  std::vector<Edit> draw_chain(std::int64_t length, Extent extent, RandomStream& random) const {
    const std::int64_t count = std::ssize(operations_);
    const std::int64_t group = mode_ == TimmMode::policy ? random.below(count / length) : 0;
    std::vector<double> weights = weights_;
    std::vector<Edit> edits;
    for (std::int64_t layer = 0; layer < length; ++layer) {
      std::int64_t index = group * length + layer;
      if (mode_ != TimmMode::policy)
        index = weights.empty() ? random.below(count) : random.weighted(weights);
      if (!weights.empty()) weights[index] = 0;
      if (random.uniform() < chances_[index]) edits.push_back(draw_edit(index, extent, random));
    }
    return edits;
  }

  Edit draw_edit(std::int64_t index, Extent extent, RandomStream& random) const {
    double magnitude = magnitudes_[index] + node_.real("magnitude_std") * random.normal();
    if (node_.flag("uniform_magnitude")) magnitude = random.uniform(0, magnitudes_[index]);
    const TimmDraw draw{std::clamp(magnitude, 0.0, node_.real("magnitude_max")) / 10,
                        random.below(2) == 0 ? 1.0 : -1.0, random.uniform(), extent, node_};
    const FilterKind either = random.below(2) == 0 ? FilterKind::linear : FilterKind::cubic;
    const std::string filter = filter_name(node_);
    return {operations_[index].change, operations_[index].amount(draw),
            filter == "random" ? either : filter_named(filter)};
  }

  const BoundNode& node_;
  TimmMode mode_;
  std::int64_t layers_;
  std::vector<double> weights_;
  EditStyle style_;
  std::vector<TimmOperation> operations_;
  std::vector<double> chances_;
  std::vector<double> magnitudes_;
};

}  // namespace

void add_timm_operator(Registry& registry) {
  Schema schema = edit_schema(
      {.name = "timm_augment",
       .doc = "timm's policies, for a uint8 image. `rand-m9-mstd0.5-inc1` is `magnitudes: 9` with "
              "`magnitude_std: 0.5`.",
       .tolerance = "timm, exactly for the same draws; nearest picks the same pixels, but for ties",
       .arguments =
           {arg::text("mode",
                      "`rand` draws each of `layers` operations. `policy` cuts the list into "
                      "groups of that many, and draws a group. `augmix` blends the image with "
                      "chains of that many, or for 0 of 1 to 3.",
                      "rand")
                .one_of({"rand", "policy", "augmix"}),
            arg::integer("layers", "See `mode`.", 2).within(0, 100),
            arg::texts("operations", "By timm's names, in any letter case.",
                       timm_names(kUsualOperations))
                .one_of(timm_names(timm_operations().size())),
            arg::reals("probabilities",
                       "The chance that a drawn operation is applied, for all or for each.", 0.5)
                .within(0, 1),
            arg::reals("magnitudes", "For all or for each.", 10).within(0, 1000),
            arg::reals("weights", "Draws operations by these, and none twice.").within(0, 1e100),
            arg::real("magnitude_std", "Of normal noise on the magnitude.", 0).within(0, 1000),
            arg::flag("uniform_magnitude", "Draws the magnitude evenly from 0 to its value."),
            arg::real("magnitude_max", "A cap on the magnitude that was drawn.", 10)
                .within(0, 1000),
            arg::real("translate_pct", "The share of a side that magnitude 10 shifts by.", 0.45)
                .within(-100, 100),
            arg::real("translate_const", "The same in pixels, for TranslateX and TranslateY.", 250)
                .within(-1e5, 1e5),
            arg::integer("mixture_width", "For `augmix`, how many chains.", 3).within(1, 100),
            arg::real("alpha", "For `augmix`, of the distributions of the weights.", 1)
                .within(1e-3, 1e6),
            arg::text("interp_type",
                      "The filter of the operations that move pixels. `random` draws linear or "
                      "cubic. A mask takes only those, by nearest.",
                      "random")
                .one_of({"nearest", "linear", "cubic", "random"})},
       .random = true},
      /*moves=*/true);
  schema.arguments.back().fallback = 128;
  registry.add<TimmAugment>(schema);
}

}  // namespace headrace
