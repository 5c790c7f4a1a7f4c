#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/random.h"
#include "graph/graph.h"
#include "graph/schema.h"

namespace headrace {

// A checked vertex with its schema and specs: what inference and an operator's constructor read.
// This name, and `node` for one of them, are the only places where that word is not a machine.
struct BoundNode {
  Vertex vertex{};
  std::shared_ptr<const Schema> schema{};
  std::vector<TensorSpec> inputs{};
  std::vector<TensorSpec> outputs{};                     // Empty during inference.
  std::map<std::string, TensorSpec> argument_sources{};  // Of the arguments that are per sample.
  RandomKey random_key{};
  const SchemaSet* schemas = nullptr;  // All known schemas. Set only during inference.
  bool has_mask_in_set = false;        // Its first input is a mask, and one of several input sets.
  // Its first input has no layout, and only each sample's shape can show that it is HWC.
  bool assumes_layout = false;
  // Set if it runs once for each frame of a clip. This is the vertex as its operator sees it, with
  // the specs of one frame. See graph/build/frames.h.
  std::shared_ptr<const BoundNode> frame{};

  // True if the pipeline gives the argument, as a value or per sample.
  bool has(const std::string& argument) const;
  bool is_per_sample(const std::string& argument) const;
  const ArgumentSpec& spec(const std::string& argument) const;

  // The given value, else the default, else null.
  const Value& value(const std::string& argument) const;
  // How many numbers a list has: 0 if it has no value, and kVaries if only each sample can tell.
  std::int64_t length_of(const std::string& argument) const;

  bool flag(const std::string& argument) const { return value(argument).get<bool>(); }
  std::int64_t integer(const std::string& argument) const {
    return value(argument).get<std::int64_t>();
  }
  double real(const std::string& argument) const { return value(argument).get<double>(); }
  const std::string& text(const std::string& argument) const {
    return value(argument).get<std::string>();
  }
  // The enum must be in the order of the argument's choices.
  template <typename Enum>
  Enum choice(const std::string& argument) const {
    const std::vector<std::string>& choices = spec(argument).choices;
    return static_cast<Enum>(std::find(choices.begin(), choices.end(), text(argument)) -
                             choices.begin());
  }
  // T is std::int64_t, double or std::string. Empty if the value is null.
  template <typename T>
  std::vector<T> list(const std::string& argument) const {
    std::vector<T> items;
    if (const Value& all = value(argument); !all.is_null()) {
      for (const Value& item : all.get<Value::List>()) items.push_back(item.get<T>());
    }
    return items;
  }

  Role role() const { return schema->role; }
  FusionRole fusion() const {
    return !schema->fuses || schema->fuses(*this) ? schema->fusion : FusionRole::none;
  }

  // Throws GraphError if more than one of these was given.
  void exclude_each_other(const std::vector<std::string>& arguments) const;
};

}  // namespace headrace
