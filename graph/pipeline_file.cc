#include "graph/pipeline_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "core/file.h"
#include "core/limits.h"
#include "core/text.h"
#include "graph/builder.h"
#include "graph/serialize.h"
#include "graph/subgraph.h"
#include "graph/yaml_source.h"

namespace headrace {
namespace {

using Entry = YamlSource::Entry;

constexpr std::int64_t kVersion = 1;

// Operators may be written in any order, so names are resolved after all of them are read.
struct Reference {
  std::string op;
  std::vector<std::string> selectors;  // An output's name, a set's number, `gpu()` or `cpu()`.
};

struct Term {
  std::vector<Reference> references{};
  bool is_sets = false;
  Operand literal{};  // Used if there are no references.
};

struct Definition {
  Node subject;  // Only its name, operator and place.
  CallOptions options;
  std::vector<Term> inputs;
  std::vector<std::pair<std::string, Term>> keywords;
  std::vector<std::string> needs;
  bool on_path = false;
};

// `depth` counts the files that led to this one through run_graph.
Graph load_nested(const std::filesystem::path& path, const SchemaSet& schemas,
                  const Settings& settings, int depth);

class PipelineReader {
 public:
  PipelineReader(std::string_view yaml, const std::string& file, const SchemaSet& schemas,
                 int depth)
      : source_(yaml, file), schemas_(schemas), builder_(schemas), depth_(depth) {}

  Graph read(const Settings& settings) {
    read_sections();
    source_.define_parameters(
        sections_.contains("params") ? sections_.at("params").value : YAML::Node(), settings);
    const std::vector<Entry> ops = required_section("ops");
    for (const Entry& entry : ops) {
      definitions_[entry.key].subject = {.name = entry.key, .where = entry.where};
      names_.push_back(entry.key);
    }
    for (const Entry& entry : ops) read_definition(entry, definitions_.at(entry.key));
    for (const std::string& name : names_) add_with_sources(name);
    const bool needs_outputs = sections_.contains("outputs") || !has_effects_;
    for (const Entry& entry : needs_outputs ? required_section("outputs") : std::vector<Entry>()) {
      const std::string subject = fmt::format("{}: output '{}'", to_string(entry.where), entry.key);
      builder_.output(entry.key, blaming(subject, [&] { return operand(read_input(entry.value)); }),
                      entry.where);
    }
    return builder_.build(integer_section("batch_size", 1, 1, limits::kBatchSize),
                          integer_section("seed", 0, 0, INT64_MAX));
  }

 private:
  void read_sections() {
    const std::vector<Entry> entries = source_.entries(source_.root(), "a pipeline file");
    for (const Entry& entry : entries) {
      if (!entry.value.IsNull()) sections_.emplace(entry.key, entry);
    }
    // First, since a later version explains any unknown key.
    if (const std::int64_t version = integer_section("version", kVersion, 1, INT64_MAX);
        version > kVersion) {
      throw GraphError(
          fmt::format("{}: the file has version {}, and this release reads up to version {}",
                      to_string(sections_.at("version").where), version, kVersion));
    }
    const std::vector<std::string> known = {"version", "batch_size", "seed",
                                            "params",  "ops",        "outputs"};
    for (const Entry& entry : entries) {
      if (std::ranges::find(known, entry.key) == known.end()) {
        throw GraphError(fmt::format("{}: unknown key '{}'{}", to_string(entry.where), entry.key,
                                     suggestion(entry.key, known)));
      }
    }
  }

  std::vector<Entry> required_section(const std::string& key) {
    std::vector<Entry> entries = sections_.contains(key)
                                     ? source_.entries(sections_.at(key).value, key)
                                     : std::vector<Entry>();
    const std::string place = to_string(source_.where(source_.root()));
    if (entries.empty()) throw GraphError(fmt::format("{}: the pipeline has no '{}'", place, key));
    if (std::ssize(entries) > limits::kNodes) {
      throw GraphError(fmt::format("{}: '{}' has more than the limit of {} entries", place, key,
                                   limits::kNodes));
    }
    return entries;
  }

  std::int64_t integer_section(const std::string& key, std::int64_t fallback, std::int64_t minimum,
                               std::int64_t maximum) {
    if (!sections_.contains(key)) return fallback;
    const ArgumentSpec spec{.name = key,
                            .type = ArgumentType::integer,
                            .minimum = static_cast<double>(minimum),
                            .maximum = static_cast<double>(maximum)};
    const Entry& entry = sections_.at(key);
    return blaming(to_string(entry.where), [&] {
      return spec.coerce(source_.value(entry.value, false)).get<std::int64_t>();
    });
  }

  void read_definition(const Entry& entry, Definition& definition) {
    const std::vector<Entry> fields =
        source_.entries(entry.value, fmt::format("operator '{}'", entry.key));
    const auto op = std::ranges::find(fields, "op", &Entry::key);
    const Schema& schema =
        blaming(fmt::format("{}: {}", to_string(entry.where), entry.key), [&]() -> const Schema& {
          if (op == fields.end() || !op->value.IsScalar())
            throw GraphError("needs `op`, the operator to run");
          return *schemas_.at(source_.text(op->value));
        });
    definition.subject.op = schema.name;
    has_effects_ = has_effects_ || schema.no_prune;
    // Every operator in a file has a name, so a name says nothing about merging.
    definition.options = {.name = entry.key, .merge_if_named = true};
    blaming(definition.subject.describe(), [&] {
      for (const Entry& field : fields) {
        if (field.key == "op") continue;
        blaming(fmt::format("in '{}'", field.key), [&] { read_field(field, schema, definition); });
      }
    });
    const auto need = [&](const Term& term) {
      for (const Reference& reference : term.references) definition.needs.push_back(reference.op);
    };
    std::ranges::for_each(definition.inputs, need);
    for (const auto& [keyword, term] : definition.keywords) need(term);
  }

  void read_field(const Entry& field, const Schema& schema, Definition& definition) {
    const bool built_in = field.key == "inputs" || field.key == "device" || field.key == "place" ||
                          field.key == "preserve";
    if (built_in && field.value.IsNull()) return;
    if (field.key == "inputs") {
      const YAML::Node inputs = source_.resolve(field.value);
      if (inputs.IsSequence()) {
        for (const YAML::Node& input : inputs) definition.inputs.push_back(read_input(input));
      } else {
        definition.inputs.push_back(read_input(inputs));
      }
    } else if (field.key == "device") {
      definition.options.device = read_device(field.value);
    } else if (field.key == "place") {
      const ArgumentSpec spec{.name = "place", .type = ArgumentType::text};
      definition.options.place = spec.coerce(source_.value(field.value, true)).get<std::string>();
    } else if (field.key == "graph" && schema.name == kRunGraphOp) {
      definition.keywords.emplace_back(field.key, Term{.literal = read_subgraph(field)});
    } else if (field.key == "preserve") {
      const ArgumentSpec spec{.name = "preserve", .type = ArgumentType::flag};
      definition.options.preserve = spec.coerce(source_.value(field.value, false)).get<bool>();
    } else if (field.key == "input" && schema.find_argument("input") == nullptr) {
      throw GraphError("unknown argument 'input'; did you mean 'inputs'?");
    } else {
      const auto renamed = schema.renamed_arguments.find(field.key);
      const ArgumentSpec* spec = schema.find_argument(
          renamed == schema.renamed_arguments.end() ? field.key : renamed->second);
      definition.keywords.emplace_back(
          field.key, read_argument(field.value, spec == nullptr || spec->is_text()));
    }
  }

  // PATH or {file: PATH, set: {NAME: VALUE}}. The path starts at this file's folder.
  std::string read_subgraph(const Entry& field) {
    std::string file = field.value.IsScalar() ? source_.text(field.value) : "";
    Settings settings;
    for (const Entry& entry :
         field.value.IsMap() ? source_.entries(field.value, "graph") : std::vector<Entry>()) {
      if (entry.key == "file") {
        file = source_.text(entry.value);
      } else if (entry.key == "set") {
        for (const Entry& setting : source_.entries(entry.value, "set"))
          settings[setting.key] = source_.text(setting.value);
      } else {
        throw GraphError(
            fmt::format("unknown key '{}'{}", entry.key, suggestion(entry.key, {"file", "set"})));
      }
    }
    if (file.empty()) throw GraphError("needs PATH or {file: PATH, set: {NAME: VALUE}}");
    if (depth_ == limits::kParts)
      throw GraphError(fmt::format("files are nested deeper than the limit of {}", limits::kParts));
    const std::filesystem::path path = std::filesystem::path(field.where.file).parent_path() / file;
    std::string bytes = serialize(load_nested(path, schemas_, settings, depth_ + 1));
    subgraph_bytes_ += std::ssize(bytes);
    if (subgraph_bytes_ > limits::kPipelineFileBytes)
      throw GraphError(fmt::format("its graphs are larger than the limit of {} MiB",
                                   limits::kPipelineFileBytes >> 20));
    return bytes;
  }

  Device read_device(const YAML::Node& node) {
    // DALI calls a decoder that writes to the GPU "mixed".
    const ArgumentSpec spec{
        .name = "device", .type = ArgumentType::text, .choices = {"cpu", "gpu", "auto", "mixed"}};
    const Value device = spec.coerce(source_.value(node, true));
    if (device == Value("auto")) return Device::automatic;
    return device == Value("cpu") ? Device::cpu : Device::gpu;
  }

  Term read_argument(const YAML::Node& written, bool as_text) {
    const YAML::Node node = as_text ? written : source_.resolve(written);
    if (!node.IsMap()) return {.literal = source_.value(node, as_text)};
    if (node.size() == 1 && node["from"])
      return {.references = {read_reference(source_.text(node["from"]))}};
    if (node.size() == 1 && node["per_set"] && node["per_set"].IsSequence()) {
      PerSet per_set;
      for (const YAML::Node& item : node["per_set"])
        per_set.values.push_back(source_.value(item, as_text));
      return {.literal = per_set};
    }
    throw GraphError("a map must be {from: NAME} or {per_set: [VALUE, ...]}");
  }

  Term read_input(const YAML::Node& written) {
    const YAML::Node node = source_.resolve(written);
    if (!node.IsSequence()) {
      if (is_reference(node)) return {.references = {read_reference(source_.text(node))}};
      return {.literal = source_.value(node, false)};
    }
    Term term{.is_sets = true};
    for (const YAML::Node& item : node) {
      if (item.IsSequence()) throw GraphError("lists cannot be nested");
      if (is_reference(item)) term.references.push_back(read_reference(source_.text(item)));
    }
    if (term.references.empty()) return {.literal = source_.value(node, false)};
    if (term.references.size() != node.size())
      throw GraphError("a list of input sets cannot hold constants");
    return term;
  }

  // A name wins over a literal that looks the same, such as `on`.
  bool is_reference(const YAML::Node& node) {
    return definitions_.contains(source_.text(node)) ||
           source_.value(node, false).holds<std::string>();
  }

  Reference read_reference(const std::string& text) const {
    Reference reference{text, {}};
    while (!definitions_.contains(reference.op)) {
      const std::size_t dot = reference.op.rfind('.');
      if (dot == std::string::npos || reference.selectors.size() == 3) {
        throw GraphError(fmt::format("no operator is named '{}'{}", reference.op,
                                     suggestion(reference.op, names_)));
      }
      reference.selectors.push_back(reference.op.substr(dot + 1));
      reference.op.resize(dot);
    }
    return reference;
  }

  Edge edge(const Reference& reference) const {
    std::optional<std::size_t> set;
    std::optional<std::string> output;
    std::optional<std::string> move;
    const auto select = [&](auto& choice, const auto& value) {
      if (choice)
        throw GraphError(fmt::format("after '{}', give at most one output, one set and one device",
                                     reference.op));
      choice = value;
    };
    for (const std::string& selector : reference.selectors) {
      if (const auto number = parse_number<std::size_t>(selector)) {
        select(set, *number);
      } else {
        select(selector == "gpu()" || selector == "cpu()" ? move : output, selector);
      }
    }
    const Call& call = calls_.at(reference.op);
    Edge edge = output ? call[*output] : call.only();
    if (set) edge = edge.set(*set);
    if (move) edge = *move == "gpu()" ? edge.gpu() : edge.cpu();
    return edge;
  }

  Operand operand(const Term& term) const {
    if (term.references.empty()) return term.literal;
    std::vector<Edge> edges;
    edges.reserve(term.references.size());
    for (const Reference& reference : term.references) edges.push_back(edge(reference));
    return term.is_sets ? Edge::sets(edges) : edges.front();
  }

  // Depth first, with its own stack, since chains can be long.
  void add_with_sources(const std::string& name) {
    std::vector<std::string> path = {name};
    while (!path.empty() && !calls_.contains(name)) {
      Definition& definition = definitions_.at(path.back());
      definition.on_path = true;
      while (!definition.needs.empty() && calls_.contains(definition.needs.back()))
        definition.needs.pop_back();
      if (definition.needs.empty()) {
        add(definition);
        path.pop_back();
        continue;
      }
      const std::string& needed = definition.needs.back();
      if (definitions_.at(needed).on_path) {
        throw GraphError(
            fmt::format("{}: is part of a cycle: {} needs {}", definition.subject.describe(),
                        fmt::join(std::ranges::find(path, needed), path.end(), " needs "), needed));
      }
      path.push_back(needed);
    }
  }

  void add(const Definition& definition) {
    std::vector<Operand> inputs;
    std::vector<Keyword> keywords;
    const Node& subject = definition.subject;
    blaming(subject.describe(), [&] {
      for (const Term& term : definition.inputs) inputs.push_back(operand(term));
      for (const auto& [keyword, term] : definition.keywords)
        keywords.push_back({keyword, operand(term)});
    });
    calls_.emplace(subject.name,
                   builder_.add(subject.op, inputs, keywords, definition.options, subject.where));
  }

  YamlSource source_;
  const SchemaSet& schemas_;
  GraphBuilder builder_;
  int depth_;
  std::int64_t subgraph_bytes_ = 0;
  bool has_effects_ = false;
  std::map<std::string, Entry> sections_;
  std::vector<std::string> names_;
  std::map<std::string, Definition> definitions_;
  std::map<std::string, Call> calls_;
};

Graph parse_nested(std::string_view yaml, const std::string& file_name, const SchemaSet& schemas,
                   const Settings& settings, int depth) {
  try {
    return PipelineReader(text_of_file(yaml, file_name), file_name, schemas, depth).read(settings);
  } catch (const FileError& error) {
    throw GraphError(error.what());
  }
}

Graph load_nested(const std::filesystem::path& path, const SchemaSet& schemas,
                  const Settings& settings, int depth) {
  std::string contents;
  try {
    contents = read_file(path, limits::kPipelineFileBytes);
  } catch (const FileError& error) {
    throw GraphError(error.what());
  }
  if (!is_serialized_graph(contents)) return parse_nested(contents, path, schemas, settings, depth);
  return blaming(path, [&] {
    if (!settings.empty()) throw GraphError("a serialized graph has no parameters to set");
    return deserialize(contents);
  });
}

}  // namespace

Graph parse_pipeline(std::string_view yaml, const std::string& file_name, const SchemaSet& schemas,
                     const Settings& settings) {
  return parse_nested(yaml, file_name, schemas, settings, 0);
}

Graph load_pipeline(const std::filesystem::path& path, const SchemaSet& schemas,
                    const Settings& settings) {
  return load_nested(path, schemas, settings, 0);
}

}  // namespace headrace
