#pragma once

#include <yaml-cpp/yaml.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/value.h"

namespace headrace {

// The text of a pipeline file as YAML, with its `${parameters}` and line numbers. It knows nothing
// of operators. For source files only: no public header may show yaml-cpp.
//
// The constructor, `entries` and `define_parameters` name the line in their errors; callers of the
// rest add the place themselves.
class YamlSource {
 public:
  struct Entry {
    std::string key;
    YAML::Node value;
    SourceLocation where;
  };

  YamlSource(std::string_view text, std::string file);

  const YAML::Node& root() const { return root_; }
  SourceLocation where(const YAML::Node& yaml) const;

  // The entries of a map in file order. Refuses anything else, and a key that is used twice.
  std::vector<Entry> entries(const YAML::Node& map, std::string_view what);

  // Declares the parameters of `declared`, if it is a map, and overrides them with `settings`.
  void define_parameters(const YAML::Node& declared,
                         const std::map<std::string, std::string>& settings);

  // `yaml`, or the parameter's value if `yaml` is nothing but `${parameter}`.
  YAML::Node resolve(const YAML::Node& yaml);
  // A scalar or flat list. With `as_text` scalars stay as typed, so a folder can be called 007.
  Value value(const YAML::Node& yaml, bool as_text);
  // A scalar, with its parameters filled in.
  std::string text(const YAML::Node& yaml);

 private:
  struct Parameter {
    YAML::Node value;
    bool from_setting = false;
  };

  const Parameter& parameter(const std::string& name) const;
  Value scalar(const YAML::Node& yaml, bool as_text);
  void spend(std::int64_t values);

  std::string file_;
  YAML::Node root_;
  std::map<std::string, Parameter> parameters_;
  std::int64_t values_read_ = 0;
};

}  // namespace headrace
