#pragma once

#include <string>
#include <vector>

#include "operators/sample_context.h"

namespace headrace {

// A window along some axes, as the arguments of `slice` give it. Another operator may have the same
// arguments with a prefix, as in `roi_start` and `rel_roi_start`.
class Window {
 public:
  struct Range {
    std::int64_t begin = 0;
    std::int64_t size = 0;
  };

  Window(const BoundNode& node, std::vector<int> axes, std::string prefix = "");

  // Those that give its place and size, and `out_of_bounds_policy`.
  static std::vector<ArgumentSpec> arguments(const std::string& prefix = "");

  const std::vector<int>& axes() const { return axes_; }
  bool is_given_by_arguments() const;
  bool pads() const { return policy_ == Policy::pad; }

  // Checks the arguments, and returns the shape of the window in an input of that shape.
  Shape infer(Shape shape) const;

  // The range along its axis number `index`, where the input is `extent` long.
  Range range(const SampleContext& sample, std::size_t index, std::int64_t extent) const;

 private:
  enum class Policy : std::uint8_t { error, pad, trim_to_shape };

  std::string absolute(const char* name) const { return prefix_ + name; }
  std::string relative(const char* name) const { return "rel_" + prefix_ + name; }

  const BoundNode& node_;
  std::vector<int> axes_;
  std::string prefix_;
  Policy policy_;
};

}  // namespace headrace
