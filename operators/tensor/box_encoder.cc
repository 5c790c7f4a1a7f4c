// Matches boxes with anchors, as in Liu and others, "SSD: Single shot multibox detector", 2016.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "kernels/expression/elementary.h"
#include "operators/families.h"

namespace headrace {
namespace {

using Four = std::array<float, 4>;

Four centre_and_size(const float* ltrb) {
  return {(ltrb[0] + ltrb[2]) / 2, (ltrb[1] + ltrb[3]) / 2, ltrb[2] - ltrb[0], ltrb[3] - ltrb[1]};
}

class BoxEncoder final : public Operator {
 public:
  explicit BoxEncoder(const BoundNode& node)
      : criteria_(static_cast<float>(node.real("criteria"))),
        gives_offsets_(node.flag("offset")),
        means_(node.list<double>("means")),
        deviations_(node.list<double>("stds")) {
    const std::vector<double> numbers = node.list<double>("anchors");
    const std::vector<float> anchors(numbers.begin(), numbers.end());
    for (std::size_t first = 0; first < anchors.size(); first += 4) {
      centred_.push_back(centre_and_size(&anchors[first]));
      for (std::size_t edge = 0; edge < 4; ++edge) edges_[edge].push_back(anchors[first + edge]);
    }
  }

  void run(SampleContext& sample) const override {
    const Tensor& boxes = sample.input(0);
    const std::span<const std::int32_t> labels = sample.input(1).values<std::int32_t>();
    if (boxes.shape() != Shape{std::ssize(labels), 4})
      throw SampleError(
          fmt::format("has boxes of {} and {} labels", to_string(boxes.shape()), labels.size()));
    const std::int64_t count = std::ssize(centred_);
    std::vector<float> overlaps(count);
    std::vector<float> best(count, 0);
    std::vector<std::int32_t> matches(count, 0);
    const float* numbers = boxes.values<float>().data();
    for (std::int32_t box = 0; box < std::ssize(labels); ++box) {
      measure(numbers + 4 * std::int64_t{box}, overlaps.data());
      // Every box claims its best anchor, however poor. Of equals, the last wins.
      *std::max_element(overlaps.rbegin(), overlaps.rend()) = 2;
      for (std::int64_t anchor = 0; anchor < count; ++anchor) {
        matches[anchor] = overlaps[anchor] >= best[anchor] ? box : matches[anchor];
        best[anchor] = std::max(best[anchor], overlaps[anchor]);
      }
    }

    float* next = sample.allocate_output(0, {count, 4}).mutable_values<float>().data();
    const std::span<std::int32_t> classes =
        sample.allocate_output(1, {count}).mutable_values<std::int32_t>();
    for (std::int64_t anchor = 0; anchor < count; ++anchor) {
      const bool is_matched = best[anchor] > criteria_;
      classes[anchor] = is_matched ? labels[matches[anchor]] : 0;
      Four encoded = is_matched ? centre_and_size(numbers + 4 * std::int64_t{matches[anchor]})
                                : centred_[anchor];
      if (gives_offsets_) encoded = is_matched ? offsets_of(encoded, centred_[anchor]) : Four{};
      next = std::ranges::copy(encoded, next).out;
    }
  }

 private:
  // The intersection over the union, with each anchor.
  void measure(const float* box, float* __restrict overlaps) const {
    const auto& [lefts, tops, rights, bottoms] = edges_;
    const Four own = {box[0], box[1], box[2], box[3]};
    const float area = (own[2] - own[0]) * (own[3] - own[1]);
    const auto lesser = [](float one, float other) { return one < other ? one : other; };
    const auto larger = [](float one, float other) { return one > other ? one : other; };
    for (std::size_t anchor = 0; anchor < lefts.size(); ++anchor) {
      const float shared =
          larger(lesser(own[2], rights[anchor]) - larger(own[0], lefts[anchor]), 0) *
          larger(lesser(own[3], bottoms[anchor]) - larger(own[1], tops[anchor]), 0);
      const float both =
          area + (rights[anchor] - lefts[anchor]) * (bottoms[anchor] - tops[anchor]) - shared;
      overlaps[anchor] = larger(shared / both, 0);
    }
  }

  Four offsets_of(const Four& box, const Four& anchor) const {
    Four offsets{};
    for (int index = 0; index < 4; ++index) {
      const double offset = index < 2 ? (box[index] - anchor[index]) / anchor[index + 2]
                                      : elementary::log(box[index] / anchor[index]);
      offsets[index] = static_cast<float>((offset - means_[index]) / deviations_[index]);
    }
    return offsets;
  }

  float criteria_;
  bool gives_offsets_;
  std::vector<double> means_;
  std::vector<double> deviations_;
  std::vector<Four> centred_;
  std::array<std::vector<float>, 4>
      edges_;  // Side by side, so that the loop over anchors vectorizes.
};

std::vector<TensorSpec> infer_encoded(const BoundNode& node) {
  const TensorSpec& boxes = node.inputs[0];
  expect_input(node, 0, boxes.dtype == DType::float32 && boxes.shape.rank() == 2,
               "boxes, float32[?, 4]");
  if (is_boxes(boxes.meaning) && !is_ltrb(boxes.meaning))
    throw GraphError("needs boxes that end in right and bottom; read them with `ltrb`");
  expect_input(node, 1, node.inputs[1].dtype == DType::int32, "int32 labels");
  const std::int64_t numbers = node.length_of("anchors");
  if (numbers == 0 || numbers % 4 != 0)
    throw GraphError("argument 'anchors' needs four numbers for each anchor");
  if (std::ranges::count(node.list<double>("stds"), 0.0) > 0)
    throw GraphError("argument 'stds' must not hold 0");
  return {{DType::float32, {numbers / 4, 4}}, {DType::int32, {numbers / 4}}};
}

}  // namespace

void add_box_encoder(Registry& registry) {
  registry.add<BoxEncoder>({
      .name = "box_encoder",
      .doc = "Gives each anchor the box that it overlaps most, as centre and size, with its label. "
             "An anchor without one keeps itself, and gets label 0.",
      .tolerance = "DALI, within 1e-5",
      .min_inputs = 2,
      .max_inputs = 2,
      .outputs = {"boxes", "labels"},
      .arguments =
          {arg::reals("anchors", "Left, top, right and bottom of each, like the boxes.").required(),
           arg::real("criteria", "The intersection over the union that a match must pass.", 0.5)
               .within(0, 1),
           arg::flag("offset", "Gives each box relative to its anchor, or zeros."),
           arg::reals("means", "Are taken from those offsets.", 0).length(4),
           arg::reals("stds", "Then divide them.", 1).length(4)},
      .treatment = Treatment::states,
      .infer = infer_encoded,
  });
}

}  // namespace headrace
