#pragma once

#include <string>
#include <vector>

#include "core/random.h"

namespace headrace::test {

// A valid sequential JPEG, grey or YCbCr, with each side at most `longest`. Its sampling factors,
// quantizers, Huffman tables, restarts and content are all drawn, odd ones included.
std::string random_baseline_jpeg(RandomStream& random, int longest);
// Half of these are such files. The others may also be progressive or CMYK.
std::string random_jpeg(RandomStream& random);

// Every file under `folder` that starts as a JPEG does, whatever its name.
std::vector<std::string> jpegs_in(const std::string& folder);

// Cuts bytes out of a file, or changes one.
void damage(std::string& file, RandomStream& random);

}  // namespace headrace::test
