#include "operators/operator.h"

#include "core/error.h"

namespace headrace {

void Operator::run(SampleContext& /*sample*/) const {
  throw Error("its operator overrides neither run nor run_step");
}

void Operator::run_step(const StepContext& step, StepDone done) const {
  step.for_each_sample([this](SampleContext& sample) { run(sample); }, std::move(done));
}

}  // namespace headrace
