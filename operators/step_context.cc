#include "operators/step_context.h"

#include <fmt/format.h>

#include "core/error.h"

namespace headrace {

std::vector<std::size_t> StepContext::sound_places() const {
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < work_->step->sample_ids.size(); ++place) {
    if (!gravest_gap(work_->inputs, place)) places.push_back(place);
  }
  return places;
}

const Batch& StepContext::input(int index) const {
  if (!node_->schema->mixes_batch)
    throw Error("reads other samples, but its schema does not say so");
  if (index < 0 || index >= std::ssize(node_->inputs))
    throw Error(fmt::format("there is no input {}", index));
  return *work_->inputs[index];
}

}  // namespace headrace
