// Operators that make the matrices of `warp_affine`, `warp_perspective` and `coord_transform`.
#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/image/warp.h"

namespace headrace {
namespace {

constexpr int kMostDimensions = 6;

double radians(double degrees) { return degrees * std::numbers::pi / 180; }

// An affine map in `size` dimensions: that many rows, each of factors and then a shift.
struct Affine {
  explicit Affine(std::int64_t dimensions) : size(dimensions), entries(size * (size + 1)) {
    for (std::int64_t row = 0; row < size; ++row) at(row, row) = 1;
  }

  Affine(std::int64_t dimensions, const Tensor& matrix) : Affine(dimensions) {
    if (matrix.shape() != Shape{size, size + 1})
      throw SampleError(fmt::format("needs a matrix of [{}, {}], but has {}", size, size + 1,
                                    to_string(matrix.shape())));
    for (std::int64_t index = 0; double& entry : entries) entry = matrix.number(index++);
  }

  double& at(std::int64_t row, std::int64_t column) { return entries[row * (size + 1) + column]; }

  Affine after(Affine first) {
    Affine both(size);
    for (std::int64_t row = 0; row < size; ++row) {
      for (std::int64_t column = 0; column <= size; ++column) {
        double sum = column == size ? at(row, size) : 0;
        for (std::int64_t inner = 0; inner < size; ++inner)
          sum += at(row, inner) * first.at(inner, column);
        both.at(row, column) = sum;
      }
    }
    return both;
  }

  // Shifts it so that this point stays in place.
  void keep(const std::vector<double>& centre) {
    for (std::int64_t row = 0; row < size; ++row) {
      at(row, size) = centre[row];
      for (std::int64_t column = 0; column < size; ++column)
        at(row, size) -= at(row, column) * centre[column];
    }
  }

  std::int64_t size;
  std::vector<double> entries;
};

std::vector<double> per_dimension(const SampleContext& sample, const char* name,
                                  std::int64_t size) {
  return one_each(sample.numbers(name), size, name, "dimensions");
}

void translate(const SampleContext& sample, Affine& map) {
  for (std::int64_t row = 0; const double offset : per_dimension(sample, "offset", map.size))
    map.at(row++, map.size) = offset;
}

void stretch(const SampleContext& sample, Affine& map) {
  const std::vector<double> factors = per_dimension(sample, "scale", map.size);
  for (std::int64_t row = 0; row < map.size; ++row) map.at(row, row) = factors[row];
}

void turn(const SampleContext& sample, Affine& map) {
  const std::array rows = rotation_about(
      map.size == 3 ? sample.numbers("axis") : std::vector{0.0, 0.0, 1.0}, sample.number("angle"));
  for (std::int64_t row = 0; row < map.size; ++row)
    std::copy_n(&rows[3 * row], map.size, &map.at(row, 0));
}

void shear(const SampleContext& sample, Affine& map) {
  const bool has_angles = sample.node().has("angles");
  const char* name = has_angles ? "angles" : "shear";
  const std::vector<double> given =
      one_each(sample.numbers(name), map.size * (map.size - 1), name, "factors");
  for (std::int64_t row = 0, next = 0; row < map.size; ++row) {
    for (std::int64_t column = 0; column < map.size; ++column) {
      if (column == row) continue;
      map.at(row, column) = has_angles ? std::tan(radians(given[next])) : given[next];
      ++next;
    }
  }
}

void reframe(const SampleContext& sample, Affine& map) {
  for (std::int64_t row = 0; row < map.size; ++row) {
    const auto range = [&](const char* start, const char* end) {
      std::pair ends(per_dimension(sample, start, map.size)[row],
                     per_dimension(sample, end, map.size)[row]);
      if (sample.node().flag("absolute") && ends.first > ends.second)
        std::swap(ends.first, ends.second);
      return ends;
    };
    const auto [from_start, from_end] = range("from_start", "from_end");
    const auto [to_start, to_end] = range("to_start", "to_end");
    if (from_start == from_end) throw SampleError("'from_start' and 'from_end' are the same");
    map.at(row, row) = (to_end - to_start) / (from_end - from_start);
    map.at(row, map.size) = to_start - map.at(row, row) * from_start;
  }
}

// The longest of its lists tells, unless it has an input or a way of its own.
std::int64_t dimensions_of(const BoundNode& node) {
  const auto has = [&](const char* name) {
    return node.schema->find_argument(name) != nullptr && node.has(name);
  };
  if (has("angle")) return has("axis") ? 3 : 2;
  if (has("ndim")) return node.integer("ndim");
  if (!node.inputs.empty() && node.inputs[0].shape[0] != kVaries) return node.inputs[0].shape[0];
  std::int64_t longest = node.inputs.empty() ? 0 : 2;
  for (const ArgumentSpec& spec : node.schema->arguments) {
    if (spec.is_list())
      longest =
          std::max(longest, node.length_of(spec.name) == kVaries ? 2 : node.length_of(spec.name));
  }
  return has("shear") || has("angles") ? (longest > 3 ? 3 : 2) : longest;
}

TensorSpec infer_affine(const BoundNode& node) {
  for (int input = 0; input < std::ssize(node.inputs); ++input)
    expect_input(node, input,
                 is_float(node.inputs[input].dtype) && node.inputs[input].shape.rank() == 2,
                 "a matrix");
  if (node.schema->find_argument("shear") != nullptr && node.has("shear") == node.has("angles"))
    throw GraphError("needs one of 'shear' and 'angles'");
  const std::int64_t size = dimensions_of(node);
  if (size < 1 || size > kMostDimensions)
    throw GraphError(
        fmt::format("a map must have 1 to {} dimensions, not {}", kMostDimensions, size));
  return {DType::float32, {size, size + 1}};
}

void make_affine(void (*own_part)(const SampleContext&, Affine&), SampleContext& sample) {
  const BoundNode& node = sample.node();
  Affine map(node.outputs[0].shape[0]);
  own_part(sample, map);
  if (node.schema->find_argument("center") != nullptr)
    map.keep(per_dimension(sample, "center", map.size));
  for (int input = sample.input_count(); input-- > 0;) {
    Affine other(map.size, sample.input(input));
    map = node.flag("reverse_order") ? other.after(map) : map.after(other);
  }
  std::ranges::copy(
      map.entries,
      sample.allocate_output(0, node.outputs[0].shape).mutable_values<float>().begin());
}

void draw_affine(SampleContext& sample) {
  const Extent image = extent_in(sample.input(0));
  const std::array sides = {static_cast<double>(image.width), static_cast<double>(image.height)};
  RandomStream random = sample.random();
  const auto draw = [&](const char* name) {
    const std::vector<double> range = sample.numbers(name);
    return random.uniform(range[0], range[1]);
  };
  const double angle = radians(draw("degrees"));
  const double scale = draw("scale");
  const double slant = std::tan(radians(draw("shear_x")));
  const double tilt = radians(draw("shear_y"));
  // A shear along x, then one along y, and then the turn and the scale.
  const double a = std::cos(angle - tilt) / std::cos(tilt);
  const double c = std::sin(angle - tilt) / std::cos(tilt);
  Affine map(2);
  map.entries = {a * scale, (-a * slant - std::sin(angle)) * scale, 0,
                 c * scale, (-c * slant + std::cos(angle)) * scale, 0};
  map.keep(sample.node().has("center") ? sample.numbers("center")
                                       : std::vector{sides[0] / 2, sides[1] / 2});
  for (int axis = 0; axis < 2; ++axis)
    map.at(axis, 2) +=
        std::nearbyint(random.uniform(-1, 1) * sample.numbers("translate")[axis] * sides[axis]);
  sample.set_output<double>(0, {2, 3},
                            std::span<const double>(inverted(plane_map(map.entries)).data(), 6));
}

// The map from the unit square to four corners is that of P. Heckbert, "Fundamentals of texture
// mapping and image warping", 1989, 2.2.3.
void draw_perspective(SampleContext& sample) {
  const Extent image = extent_in(sample.input(0));
  RandomStream random = sample.random();
  const auto inset = [&](std::int64_t side, bool from_end) {
    const std::int64_t half = side / 2;
    const std::int64_t drawn = random.below(
        static_cast<std::int64_t>(sample.number("distortion_scale") * static_cast<double>(half)) +
        1);
    return static_cast<double>(from_end ? side - 1 - drawn : drawn);
  };
  std::array<double, 4> x{};  // Clockwise from the top left.
  std::array<double, 4> y{};
  for (int corner = 0; corner < 4; ++corner) {
    x[corner] = inset(image.width, corner == 1 || corner == 2);
    y[corner] = inset(image.height, corner >= 2);
  }
  const double x_skew = x[0] - x[1] + x[2] - x[3];
  const double y_skew = y[0] - y[1] + y[2] - y[3];
  const double corner_area = (x[1] - x[2]) * (y[3] - y[2]) - (x[3] - x[2]) * (y[1] - y[2]);
  const double g = (x_skew * (y[3] - y[2]) - (x[3] - x[2]) * y_skew) / corner_area;
  const double h = ((x[1] - x[2]) * y_skew - x_skew * (y[1] - y[2])) / corner_area;
  const auto right = static_cast<double>(image.width - 1);
  const auto bottom = static_cast<double>(image.height - 1);
  PlaneMap map = affine_map(1, 0, 0, 0, 1, 0);
  try {
    map = inverted({(x[1] - x[0] + g * x[1]) / right, (x[3] - x[0] + h * x[3]) / bottom, x[0],
                    (y[1] - y[0] + g * y[1]) / right, (y[3] - y[0] + h * y[3]) / bottom, y[0],
                    g / right, h / bottom, 1});
  } catch (const SampleError&) {
    sample.counters().add("flat_corners");  // Three lie on a line, so the image stays as it is.
  }
  sample.set_output<double>(0, {3, 3}, map);
}

}  // namespace

void add_matrix_operators(Registry& registry) {
  const auto list = [](const char* name, const char* doc, Value fallback = {}) {
    return arg::reals(name, doc, std::move(fallback)).per_sample();
  };
  const ArgumentSpec centre = list("center", "The point that stays in place.", 0);
  const auto add = [&](const std::string& name, const std::string& doc,
                       std::vector<ArgumentSpec> arguments,
                       void (*own_part)(const SampleContext&, Affine&)) {
    const bool combines = name == "combine";
    arguments.push_back(arg::flag("reverse_order", "Applies the maps in the opposite order."));
    registry.add_function(
        {.name = "transforms." + name,
         .doc = combines ? doc : doc + " It follows the map in its input, if it has one.",
         .tolerance = "DALI, within 1e-5",
         .min_inputs = combines ? 2 : 0,
         .max_inputs = combines ? 99 : 1,
         .arguments = std::move(arguments),
         .light = true,
         .infer = [](const BoundNode& node) { return std::vector{infer_affine(node)}; }},
        std::bind_front(make_affine, own_part));
  };
  add("translation", "The matrix of a shift.", {list("offset", "For x, y and so on.").required()},
      translate);
  add("scale", "The matrix of a scaling.",
      {list("scale", "For x, y and so on.").required(), centre,
       arg::integer("ndim", "The dimensions, if there is one factor for all.")},
      stretch);
  add("rotation", "The matrix of a turn from x towards y.",
      {arg::real("angle", "In degrees.").required().per_sample(),
       list("axis", "In three dimensions, what to turn about.").length(3), centre},
      turn);
  add("shear", "The matrix of a shear.",
      {list("shear", "The 2 or 6 entries off the diagonal, row by row."),
       list("angles", "The same, in degrees."), centre},
      shear);
  add("crop", "The matrix that takes one box of coordinates to another.",
      {list("from_start", "The first box's start.", 0), list("from_end", "Its end.", 1),
       list("to_start", "The second box's start.", 0), list("to_end", "Its end.", 1),
       arg::flag("absolute", "Swaps a start with an end that lies before it.")},
      reframe);
  add("combine", "The matrix that applies those of its inputs in turn.", {},
      [](const SampleContext&, Affine&) {});

  const auto drawn = [](std::int64_t rows) {
    return [rows](const BoundNode& node) {
      expect_image_shape(node);
      return TensorSpec{DType::float64, {rows, 3}};
    };
  };
  registry.add_function(
      with_output(
          drawn(2),
          {.name = "transforms.random_affine",
           .doc = "Draws the matrix of torchvision's RandomAffine for `warp_affine`. Its input is "
                  "the image's shape.",
           .tolerance = "torchvision, in distribution",
           .arguments =
               {list("degrees", "The range of the turn, clockwise.", 0).length(2),
                list("translate", "The largest shifts across and down, as shares of the sides.", 0)
                    .length(2)
                    .within(0, 1),
                list("scale", "The range of the factor.", 1).length(2).within(1e-3, 1e3),
                list("shear_x", "The range of the shear along x, in degrees.", 0).length(2),
                list("shear_y", "That along y.", 0).length(2),
                list("center", "The x and y of the point that stays; by default the middle.")
                    .length(2)},
           .random = true,
           .light = true}),
      draw_affine);
  registry.add_function(
      with_output(drawn(3),
                  {.name = "transforms.random_perspective",
                   .doc = "Draws the matrix of torchvision's RandomPerspective for "
                          "`warp_perspective`. Its input is the image's shape.",
                   .tolerance = "torchvision, in distribution",
                   .arguments = {arg::real("distortion_scale",
                                           "How far each corner may move towards the middle.", 0.5)
                                     .within(0, 1)
                                     .per_sample()},
                   .random = true,
                   .light = true}),
      draw_perspective);
}

}  // namespace headrace
