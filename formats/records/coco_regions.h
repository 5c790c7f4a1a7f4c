#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "kernels/image/image_view.h"

// The two ways in which COCO gives the pixels of an object.
namespace headrace {

using Polygon = std::vector<float>;  // x and y of each corner.

// A mask as the lengths of runs down its columns, from left to right. The runs alternate between
// pixels outside the object and pixels inside, starting outside.
struct RunLengths {
  std::int64_t width = 0;  // Both are 0 if the file states none.
  std::int64_t height = 0;
  std::vector<std::uint32_t> counts{};
};

// Decodes the counts of a compressed mask. Throws SampleError if they are damaged.
std::vector<std::uint32_t> unpack_counts(std::string_view text);

// The left, top, width and height of the box around all the regions, or zeros if they are empty.
std::array<float, 4> bounds_of(const std::vector<Polygon>& polygons,
                               const std::vector<RunLengths>& run_lengths);

// These set the region's pixels to `label` in `mask`, which has one channel of int32. A polygon
// covers the pixels whose centres lie inside it, by the even-odd rule.
void fill_region(const Polygon& polygon, std::int32_t label, const ImageView& mask);
// Throws SampleError if the runs are for another size.
void fill_region(const RunLengths& runs, std::int32_t label, const ImageView& mask);

}  // namespace headrace
