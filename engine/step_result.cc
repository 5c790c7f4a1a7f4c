#include "engine/step_result.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/system/text.h"

namespace headrace {

const Batch& StepResult::operator[](const std::string& name) const {
  std::vector<std::string> names;
  for (const NamedBatch& output : outputs) {
    if (output.name == name) return output.batch;
    names.push_back(output.name);
  }
  throw Error(fmt::format("there is no output '{}'{}", name, suggestion(name, names)));
}

}  // namespace headrace
