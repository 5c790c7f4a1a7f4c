#pragma once

#include <string>
#include <vector>

#include "graph/bound_node.h"

// How meanings pass from an operator's inputs to its outputs.
namespace headrace {

// In the order of the enum.
std::vector<std::string> meaning_names();
Meaning meaning_named(const std::string& name);

// Throws GraphError if data of that type and shape cannot have its meaning.
void check_meaning(const TensorSpec& spec);

// The meaning of `result`, which an operator made from `source`.
Meaning meaning_after(Treatment treatment, const TensorSpec& source, const TensorSpec& result);

// The same for a function of several operands, element by element.
Meaning meaning_of_elementwise(const std::vector<TensorSpec>& operands, const TensorSpec& result);

// The same for several parts that are put side by side.
Meaning meaning_of_joined(const std::vector<TensorSpec>& parts, const TensorSpec& result);

// The meaning of data whose samples may have either meaning, as after a conditional. Throws
// GraphError for boxes in two formats, since a later operator would misread one of them.
Meaning common_meaning(Meaning first, Meaning second);

// Gives the outputs of `bound` their meanings, by its schema's treatment.
void pass_meanings_on(BoundNode& bound);

}  // namespace headrace
