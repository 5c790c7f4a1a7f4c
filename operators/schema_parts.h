#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/bound_node.h"

// Pieces that many schemas share.
namespace headrace {

// Completes the schema of an operator with one output, and one input unless it says otherwise.
Schema with_output(const std::function<TensorSpec(const BoundNode&)>& infer, Schema schema);

// For `Schema::takes_image` and the like.
inline bool always(const BoundNode& /*node*/) { return true; }

// The type that the argument `dtype` names, or `fallback`.
DType dtype_or(const BoundNode& node, DType fallback);

// Throws GraphError, saying what the input is, unless `holds`.
void expect_input(const BoundNode& node, int input, bool holds, const std::string& needed);
// The first input must be uint8 with one axis.
void expect_file_bytes(const BoundNode& node);

// Throws GraphError if `mean` and the argument `deviation` are torchvision's, for pixels from 0 to
// 1, while the first input is a colour image from 0 to 255.
void refuse_unit_statistics(const BoundNode& node, const std::string& deviation);

// `axis` counted from the start. Throws GraphError if there is no such axis.
int checked_axis(std::int64_t axis, int rank);
// The first input's axes that the argument `axes` or `axis_names` chooses; none if neither does.
std::vector<int> chosen_axes(const BoundNode& node);
// True if neither is given.
bool names_no_axes(const BoundNode& node);
std::vector<int> all_axes(int rank);
// Those two arguments, which `doc` describes.
std::vector<ArgumentSpec> with_axes(const std::string& doc, std::vector<ArgumentSpec> others = {});
// The axis that the layout calls C, or -1.
int channel_axis(const TensorSpec& spec);

// `values` once for each of `count` things; one stands for all. Throws SampleError.
std::vector<double> one_each(std::vector<double> values, std::int64_t count,
                             const std::string& argument, const char* things);

}  // namespace headrace
