#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <type_traits>

#include "graph/schema.h"
#include "operators/operator.h"

namespace headrace {

// The operators that a pipeline can use.
class Registry {
 public:
  using Factory = std::function<std::unique_ptr<StepOperator>(const BoundNode&, const Resources&)>;

  // A registry of the operators in docs/operators.md, to which more can be added.
  static Registry builtin();

  void add(Schema schema, Factory factory);

  // For an operator with nothing to prepare: `run` is all of it.
  void add_function(Schema schema, std::function<void(SampleContext&)> run);

  template <typename T>
  void add(Schema schema) {
    add(std::move(schema), [](const BoundNode& node, [[maybe_unused]] const Resources& resources) {
      if constexpr (std::is_constructible_v<T, const BoundNode&, const Resources&>) {
        return std::make_unique<T>(node, resources);
      } else if constexpr (std::is_constructible_v<T, const BoundNode&>) {
        return std::make_unique<T>(node);
      } else {
        return std::make_unique<T>();
      }
    });
  }

  // Adds the operators of a shared library, which count as being on every node too. Loading it
  // again does nothing. Throws GraphError, and then adds none.
  void load_plugin(const std::filesystem::path& path);

  // For wrapping the factory of an operator that has been added.
  Factory& factory_of(const std::string& op) { return factories_.at(op); }

  const SchemaSet& schemas() const { return schemas_; }

  // Names the node in whatever its constructor throws: a MachineError, or else a GraphError.
  std::unique_ptr<StepOperator> create(const BoundNode& node, const Resources& resources) const;

 private:
  SchemaSet schemas_;
  std::map<std::string, Factory> factories_;
  std::set<void*> plugins_;
  bool is_on_every_node_ = false;  // Of the operators that are being added.
  std::string plugin_digest_;      // Likewise.
};

}  // namespace headrace
