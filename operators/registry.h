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

  // Adds an operator that needs no constructor. `run` takes the place of Operator::run.
  void add_function(Schema schema, std::function<void(SampleContext&)> run);

  template <typename T>
  void add(Schema schema) {
    add(std::move(schema), making<T>());
  }

  // The factories that those two use.
  static Factory running(std::function<void(SampleContext&)> run);
  template <typename T>
  static Factory making() {
    return [](const BoundNode& node, [[maybe_unused]] const Resources& resources) {
      if constexpr (std::is_constructible_v<T, const BoundNode&, const Resources&>) {
        return std::make_unique<T>(node, resources);
      } else if constexpr (std::is_constructible_v<T, const BoundNode&>) {
        return std::make_unique<T>(node);
      } else {
        return std::make_unique<T>();
      }
    };
  }

  // Adds the operators of a shared library. They may be placed on nodes, which must then load the
  // same file. Loading a library again does nothing. If this throws GraphError, it has added none.
  void load_plugin(const std::filesystem::path& path);

  // For wrapping the factory of an operator that has been added.
  Factory& factory_of(const std::string& op) { return factories_.at(op); }

  const SchemaSet& schemas() const { return schemas_; }

  // Makes the operator for a vertex. If its constructor throws, the message gets the vertex's name
  // in front. The error is then a MachineError if the machine is at fault, and otherwise a
  // GraphError.
  std::unique_ptr<StepOperator> create(const BoundNode& node, const Resources& resources) const;

 private:
  SchemaSet schemas_;
  std::map<std::string, Factory> factories_;
  std::set<void*> plugins_;
  // These two are set only while the built-in operators or those of a plugin are being added. `add`
  // then records them in each schema.
  bool is_on_every_node_ = false;
  std::string plugin_digest_;
};

}  // namespace headrace
