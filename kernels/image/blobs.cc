#include "kernels/image/blobs.h"

#include <algorithm>

// Each row is cut into runs of one label, and runs that touch in neighbouring rows are joined:
//
//   1 1 . 1     runs 0 and 1
//   . 1 1 1     run 2 joins 0, and then 1; all three now have the root 0
//   2 . . .     run 3
//
// A volume's row has two earlier neighbours, the row above it and that of the slice before.
namespace headrace {
namespace {

struct LabelRun {
  std::int64_t label;
  std::int64_t begin;
  std::int64_t end;
  std::size_t parent;  // Never a later run.
};

class LabelRuns {
 public:
  template <typename T>
  void add_row(std::span<const T> row, std::int64_t background) {
    for (auto begin = row.begin(); begin != row.end();) {
      const auto end =
          std::find_if(begin, row.end(), [value = *begin](T other) { return other != value; });
      if (const auto label = saturate_cast<std::int64_t>(*begin); label != background)
        runs.push_back({label, begin - row.begin(), end - row.begin(), runs.size()});
      begin = end;
    }
    row_starts.push_back(runs.size());
  }

  std::size_t root_of(std::size_t run) {
    while (runs[run].parent != run) run = runs[run].parent = runs[runs[run].parent].parent;
    return run;
  }

  void join_rows(std::int64_t first, std::int64_t second) {
    for (std::size_t one = row_starts[first], other = row_starts[second];
         one < row_starts[first + 1] && other < row_starts[second + 1];) {
      if (runs[one].label == runs[other].label && runs[one].begin < runs[other].end &&
          runs[other].begin < runs[one].end) {
        const auto [early, late] = std::minmax({root_of(one), root_of(other)});
        runs[late].parent = early;
      }
      ++(runs[one].end < runs[other].end ? one : other);
    }
  }

  std::vector<LabelRun> runs;
  std::vector<std::size_t> row_starts = {0};
};

}  // namespace

std::vector<Blob> find_blobs(const Tensor& labels, std::int64_t background) {
  const Shape& shape = labels.shape();
  if (shape.elements() == 0) return {};
  int along = shape.rank() - 1;  // The axis of the rows. A lone channel would make them short.
  while (along > 0 && shape[along] == 1) --along;
  const std::int64_t rows = shape.elements() / shape[along];

  LabelRuns found;
  visit_dtype(labels.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      for (std::int64_t row = 0; row < rows; ++row)
        found.add_row(labels.values<T>().subspan(row * shape[along], shape[along]), background);
    }
  });
  for (std::int64_t axis = along, step = 1; axis-- > 0; step *= shape[static_cast<int>(axis)]) {
    for (std::int64_t row = 0; row < rows; ++row) {
      if (row / step % shape[static_cast<int>(axis)] > 0) found.join_rows(row - step, row);
    }
  }

  std::vector<Blob> blobs;
  std::vector<std::size_t> blob_of(found.runs.size());
  Shape place(std::vector<std::int64_t>(shape.rank()));
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::size_t run = found.row_starts[row]; run < found.row_starts[row + 1]; ++run) {
      place[along] = found.runs[run].begin;
      const std::size_t root = found.root_of(run);
      if (root == run) {
        blob_of[run] = blobs.size();
        blobs.push_back({found.runs[run].label, place, place});
      }
      Blob& blob = blobs[blob_of[root]];
      for (int axis = 0; axis < shape.rank(); ++axis) {
        blob.begin[axis] = std::min(blob.begin[axis], place[axis]);
        blob.end[axis] =
            std::max(blob.end[axis], axis == along ? found.runs[run].end : place[axis] + 1);
      }
    }
    for (int axis = along - 1; axis >= 0 && ++place[axis] == shape[axis]; --axis) place[axis] = 0;
  }
  return blobs;
}

}  // namespace headrace
