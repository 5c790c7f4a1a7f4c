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

// On a GPU an operator still runs on the host, sample by sample, but only describes its work here.
// One launch then does it for the whole batch. Threads may call it at once for different samples.
class GpuRecorder {
 public:
  virtual ~GpuRecorder() = default;

  // The two have one shape, but may differ in dtype or in device.
  virtual void convert(std::size_t index, const Tensor& from, const Tensor& to) = 0;
  virtual void evaluate(std::size_t index, Evaluation evaluation) = 0;
  // A sample's sweeps run in the order given. `table` is copied.
  virtual void sweep(std::size_t index, const Sweep& sweep, std::span<const std::byte> table) = 0;
  // Device memory that stays until the work is done.
  virtual Tensor scratch(std::size_t index, DType dtype, const Shape& shape) = 0;
  virtual void render(std::size_t index, const ImageRecipe& recipe, ImageSource& source,
                      const ImageView& target) = 0;
  // A decoder of the same image whose pixels will be on the device.
  virtual std::unique_ptr<ImageDecoder> take_over(std::size_t index,
                                                  std::unique_ptr<ImageDecoder> decoder) = 0;
};

}  // namespace headrace
