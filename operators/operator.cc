#include "operators/operator.h"

namespace headrace {

void Operator::run_step(const StepContext& step, StepDone done) const {
  step.for_each_sample([this](SampleContext& sample) { run(sample); }, std::move(done));
}

}  // namespace headrace
