#include "actors/digest.h"

namespace headrace {

void Digest::add(const StepResult& step) {
  for (std::int64_t index = 0; index < step.valid_count; ++index) {
    for (const NamedBatch& output : step.outputs) {
      const Tensor& tensor = output.batch[index];
      hasher_.add_number(static_cast<std::int64_t>(tensor.dtype()))
          .add_number(tensor.shape().rank());
      for (const std::int64_t extent : tensor.shape()) hasher_.add_number(extent);
      hasher_.add_bytes(tensor.bytes());
    }
  }
}

}  // namespace headrace
