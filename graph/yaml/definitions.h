#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/builder.h"

// The operators of a pipeline file. They may be written in any order, so all are read before any is
// added to a graph.
namespace headrace {

struct Reference {
  std::string op;
  std::vector<std::string> selectors;  // An output's name, a set's number, `gpu()` or `cpu()`.
};

// An input, an argument or a result, as it was written.
struct Written {
  std::vector<Reference> references{};
  bool is_sets = false;
  Operand literal{};       // Used if there are no references and no formula.
  std::string formula{};   // Its inputs are the references.
  SourceLocation where{};  // Of a formula.
};

using NamedWritten = std::vector<std::pair<std::string, Written>>;

// The whole file, or one branch of a conditional.
struct Block {
  std::string owner{};  // The conditional, if any.
  std::vector<std::string> ops{};
  NamedWritten results{};
};

struct Definition {
  Vertex subject;  // Only its name, operator and place.
  const Block* block = nullptr;
  CallOptions options;
  std::vector<Written> inputs;  // Of a conditional: its predicate.
  NamedWritten keywords;
  std::optional<std::array<Block, 2>> branches;
  std::vector<std::string> needs;  // Within its block.
  bool on_path = false;
};

class Definitions {
 public:
  // Throws GraphError if the name is taken. The result stays in its place.
  Definition& declare(const std::string& name, const SourceLocation& where, Block& block);
  Definition& at(const std::string& name) { return definitions_.at(name); }
  bool contains(const std::string& name) const { return definitions_.contains(name); }

  // Reads "name.selector". `user` is the definition that has it; it is null for a result of
  // `block`.
  Reference refer(const std::string& text, const Block& block, Definition* user);

  // Adds the operators of `block`, each after its sources.
  void add_all(const Block& block, GraphBuilder& builder);
  // What it refers to must have been added.
  Operand operand(const Written& written, GraphBuilder& builder) const;

 private:
  Edge edge(const Reference& reference) const;
  void add_with_sources(const std::string& name, GraphBuilder& builder);
  Call add(const Definition& definition, GraphBuilder& builder);

  std::map<std::string, Definition> definitions_;
  std::map<std::string, Call> calls_;
};

}  // namespace headrace
