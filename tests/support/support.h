#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "actors/headrace.h"

namespace headrace::test {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pointwise;
using ::testing::SizeIs;

using Numbers = std::vector<double>;

// The message of the Failure that `action` throws. Fails the test if it throws none.
template <typename Failure = GraphError, typename Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Failure& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  // Creates the folders on the way.
  std::filesystem::path write(const std::string& name, const std::string& contents) const;

 private:
  std::filesystem::path path_;
};

std::filesystem::path source_path(const std::string& name);

// The built-in operators, and `probe`: it copies its input after calling `hook`.
Registry registry_with_probe(std::function<void(SampleContext&)> hook);

Graph parse(const std::string& yaml, const Settings& settings = {},
            const Registry& registry = Registry::builtin());
Plan plan_of(const std::string& yaml);

Numbers numbers_of(const Tensor& tensor);
std::vector<StepResult> drain(Pipeline& pipeline);
std::vector<StepResult> run_all(const Graph& graph, const RunOptions& options = {},
                                const Registry& registry = Registry::builtin());
// The first element of `output` in each valid sample.
Numbers firsts(const std::vector<StepResult>& steps, const std::string& output);
std::string digest_of(Pipeline pipeline);
std::string digest_of(const Graph& graph, const RunOptions& options = {});

// The result of one operator on one tensor.
Tensor result_of(const Op& op, const Tensor& input, const std::string& layout = "");

// Feeds the external source called "in" with `samples`.
RunOptions feeding(std::vector<Tensor> samples);

Tensor bytes_of(const std::string& text);

}  // namespace headrace::test
