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
  SourceLocation where{};  // The source line of the formula, if there is one.
};

using NamedWritten = std::vector<std::pair<std::string, Written>>;

// The whole file, or one branch of a conditional.
struct Block {
  std::string owner{};  // The conditional, if any.
  std::vector<std::string> ops{};
  NamedWritten results{};
};

struct Definition {
  Vertex subject;  // Has only the name, operator and source line, for messages.
  const Block* block = nullptr;
  CallOptions options;
  std::vector<Written> inputs;  // A conditional has one, its predicate.
  NamedWritten keywords;
  std::optional<std::array<Block, 2>> branches;
  std::vector<std::string> needs;  // The definitions of its block that must be added first.
  bool on_path = false;
};

class Definitions {
 public:
  // Throws GraphError if the name is taken. The returned reference stays valid as more are
  // declared.
  Definition& declare(const std::string& name, const SourceLocation& where, Block& block);
  Definition& at(const std::string& name) { return definitions_.at(name); }
  bool contains(const std::string& name) const { return definitions_.contains(name); }

  // Parses a reference such as "files.label" that is written in `block`, and notes that `user`
  // needs what it names. `user` is null if the reference is a result of the block.
  Reference refer(const std::string& text, const Block& block, Definition* user);

  // Adds the operators of `block`, each after its sources.
  void add_all(const Block& block, GraphBuilder& builder);
  // The operators that `written` refers to must have been added already.
  Operand operand(const Written& written, GraphBuilder& builder) const;

 private:
  Edge edge(const Reference& reference) const;
  void add_with_sources(const std::string& name, GraphBuilder& builder);
  Call add(const Definition& definition, GraphBuilder& builder);

  std::map<std::string, Definition> definitions_;
  std::map<std::string, Call> calls_;
};

}  // namespace headrace
