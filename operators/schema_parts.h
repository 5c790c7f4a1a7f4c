#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/bound_node.h"

// Pieces that many schemas share.
namespace headrace {

class SampleContext;

// Completes the schema of an operator whose single output `infer` describes. The operator takes one
// input, unless `schema` asks for more.
Schema with_output(const std::function<TensorSpec(const BoundNode&)>& infer, Schema schema);

// For `Schema::takes_image` and the like.
inline bool always(const BoundNode& /*node*/) { return true; }

// The type that the argument `dtype` names, or `fallback`.
DType dtype_or(const BoundNode& node, DType fallback);

// Unless `holds`, throws a GraphError that says what is `needed` and what the input is instead.
void expect_input(const BoundNode& node, int input, bool holds, const std::string& needed);
// Throws GraphError unless the first input is uint8 with one axis.
void expect_file_bytes(const BoundNode& node);

// Catches a common mistake. torchvision's means and deviations are for pixels from 0 to 1. This
// throws GraphError if `mean` and the argument named by `deviation` look like those, while the
// first input is a colour image from 0 to 255.
void refuse_unit_statistics(const BoundNode& node, const std::string& deviation);

// Returns the index of `axis`, which counts from the end if it is negative. Throws GraphError if
// there is no such axis.
int checked_axis(std::int64_t axis, int rank);
// Returns the axes of the first input that `axes` or `axis_names` chooses, or none if neither does.
std::vector<int> chosen_axes(const BoundNode& node);
// True if neither `axes` nor `axis_names` is given.
bool names_no_axes(const BoundNode& node);
std::vector<int> all_axes(int rank);
// Returns the arguments `axes` and `axis_names`, followed by `others`. `doc` describes `axes`.
std::vector<ArgumentSpec> with_axes(const std::string& doc, std::vector<ArgumentSpec> others = {});
// The axis that the layout calls C, or -1.
int channel_axis(const TensorSpec& spec);

// Returns `count` values, repeating a single value for all. Throws SampleError if `values` has any
// other length. `things` is the plural noun for that message, such as "channels".
std::vector<double> one_each(std::vector<double> values, std::int64_t count,
                             const std::string& argument, const char* things);

// The shape that a per-sample list of extents gives, of which only the rank is known. Throws
// GraphError if not even that is.
Shape varying_shape(const BoundNode& node, const std::string& argument);

// This sample's value of a list of integers. Empty if it has none.
std::vector<std::int64_t> extents_given(const SampleContext& sample, const std::string& argument);

}  // namespace headrace
