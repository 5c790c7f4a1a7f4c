#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/tensor.h"

namespace headrace {

struct Evaluation;
class ImageDecoder;
class ImageSource;
struct ImageRecipe;
struct ImageView;
struct Sweep;

enum class GpuDecoder : std::uint8_t { exact, nvjpeg };

// An operator that is placed on a GPU still runs on the host, sample by sample, but only records
// its work here. The work of the whole batch is launched afterwards. `index` is always the sample's
// place in its step, and several threads may record different samples at once.
class GpuRecorder {
 public:
  virtual ~GpuRecorder() = default;

  // Copies `from` into `to`. They have the same shape, but may differ in dtype or in device.
  virtual void convert(std::size_t index, const Tensor& from, const Tensor& to) = 0;
  virtual void evaluate(std::size_t index, Evaluation evaluation) = 0;
  // A sample's sweeps run in the order given. `table` is copied.
  virtual void sweep(std::size_t index, const Sweep& sweep, std::span<const std::byte> table) = 0;
  // Returns working memory on the device, which stays valid until the recorded work is done.
  virtual Tensor scratch(std::size_t index, DType dtype, const Shape& shape) = 0;
  virtual void render(std::size_t index, const ImageRecipe& recipe, ImageSource& source,
                      const ImageView& target) = 0;
  // Takes a decoder for the host, and returns one that puts the same image's pixels on the device.
  virtual std::unique_ptr<ImageDecoder> take_over(std::size_t index,
                                                  std::unique_ptr<ImageDecoder> decoder,
                                                  GpuDecoder choice) = 0;
};

}  // namespace headrace
