#pragma once

#include <string>
#include <vector>

#include "core/system/cancellation.h"

namespace headrace {

// Warns of class names that differ only in letter case, spacing, punctuation at the end or Unicode
// form. Each such name is a class of its own and shifts the labels after it, which is seldom meant.
void warn_of_alike_classes(const std::vector<std::string>& names, const std::string& place,
                           const Cancellation& cancellation);

}  // namespace headrace
