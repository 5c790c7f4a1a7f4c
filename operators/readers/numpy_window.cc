#include "operators/readers/numpy_window.h"

#include <numeric>

#include "operators/schema_parts.h"
#include "operators/sweeps/strided.h"

// A window's rows lie apart in the file, and a read for each would cost more than the gaps between
// them. So inner axes are read as one block, gaps included, as long as those are no larger than a
// page of the disk. For 96^3 voxels out of 256^3 in float32, the rows are 640 bytes apart and the
// slices 160 kB. That makes 96 blocks of 96 rows each, a seventh of the file.
namespace headrace {
namespace {

constexpr std::int64_t kLargestGapBytes = 4096;

struct WindowBlocks {
  // `begins` and `sizes` are in the file's order of axes, like `whole`. No size is 0.
  WindowBlocks(const Shape& whole, const Shape& begins, const Shape& sizes, DType dtype)
      : view(Tensor(dtype, whole, nullptr)) {
    int outer = whole.rank();
    while (outer > 0 && (sizes[outer - 1] == 1 ||
                         (view.strides[outer - 1] - length) * size_of(dtype) <= kLargestGapBytes)) {
      --outer;
      length += (sizes[outer] - 1) * view.strides[outer];
    }
    starts = {
        std::inner_product(begins.begin(), begins.end(), view.strides.begin(), std::int64_t{0})};
    for (int axis = outer; axis-- > 0;) {
      const std::int64_t count = std::ssize(starts);
      for (std::int64_t index = count; index < count * sizes[axis]; ++index)
        starts.push_back(starts[index - count] + view.strides[axis]);
      view.strides[axis] = count * length;
    }
    view.shape = sizes;
  }

  Strided view;             // Of the window, once the blocks lie side by side. It lacks its origin.
  std::int64_t length = 1;  // Of each block, in elements.
  std::vector<std::int64_t> starts;
};

}  // namespace

void request_window(const Window& window, const NpyLayout& layout, std::shared_ptr<const File> file,
                    RecordReads& reads) {
  SampleContext& sample = reads.sample();
  Shape shape = layout.shape;
  Shape begins(std::vector<std::int64_t>(shape.rank()));
  NpyLayout inside = layout;  // The part of the window that the file has.
  std::vector<std::int64_t> corner(shape.rank());
  for (std::size_t index = 0; const int axis : window.axes()) {
    const auto [begin, size] = window.range(sample, index++, shape[axis]);
    begins[axis] = std::max<std::int64_t>(begin, 0);
    inside.shape[axis] =
        std::max<std::int64_t>(std::min(begin + size, shape[axis]) - begins[axis], 0);
    corner[axis] = begins[axis] - begin;
    shape[axis] = size;
  }
  const Tensor output = sample.allocate_output(0, shape);
  const std::vector<double> fill = sample.numbers("fill_value");
  if (inside.shape.elements() == 0) return fill_elements(sample, output, fill);

  const auto in_file = [&](const Shape& extents) {
    return layout.is_column_major ? Shape(std::vector(std::reverse_iterator(extents.end()),
                                                      std::reverse_iterator(extents.begin())))
                                  : extents;
  };
  WindowBlocks blocks(in_file(layout.shape), in_file(begins), in_file(inside.shape), layout.dtype);
  Tensor stored = sample.pool().take(layout.dtype, {std::ssize(blocks.starts), blocks.length});
  blocks.view.origin = stored.buffer().get();
  std::vector<FileRange> ranges;
  ranges.reserve(blocks.starts.size());
  for (const std::int64_t start : blocks.starts)
    ranges.push_back({layout.data_offset + start * size_of(layout.dtype),
                      stored.slice(std::ssize(ranges)).mutable_bytes()});
  if (file->is_remote()) {
    reads.add(std::bind_front(&File::start_read, std::move(file), std::move(ranges)));
  } else {
    file->read(ranges);
  }

  reads.then([&reads, stored, view = blocks.view, inside, output, corner, fill] {
    SampleContext& own = reads.sample();
    const bool is_whole = inside.shape == output.shape();
    Tensor part = is_whole ? output : own.scratch(inside.dtype, inside.shape);
    if (inside.is_column_major || inside.is_big_endian || inside.dtype == DType::boolean) {
      const Tensor gathered = own.scratch(inside.dtype, view.shape);
      copy_elements(own, view, gathered);
      inside.unpack(gathered.chars(), part);
    } else {
      copy_elements(own, view, part);
    }
    if (!is_whole) place_elements(own, part, output, corner, fill);
  });
}

}  // namespace headrace
