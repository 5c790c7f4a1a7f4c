#include "graph/pipeline_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "core/file.h"
#include "core/limits.h"
#include "core/system/text.h"
#include "graph/formula/expression.h"
#include "graph/passes/subgraph.h"
#include "graph/serialize.h"
#include "graph/yaml/definitions.h"
#include "graph/yaml/yaml_source.h"

namespace headrace {
namespace {

using Entry = YamlSource::Entry;

constexpr std::int64_t kVersion = 1;
constexpr std::array kBranchKeys = {"then", "else"};

// `depth` counts the files that led to this one through run_graph.
Graph load_nested(const std::filesystem::path& path, const SchemaSet& schemas,
                  const Settings& settings, int depth);

class PipelineParser {
 public:
  PipelineParser(std::string_view yaml, const std::string& file, const SchemaSet& schemas,
                 int depth)
      : source_(yaml, file), schemas_(schemas), builder_(schemas), depth_(depth) {}

  Graph read(const Settings& settings) {
    read_sections();
    source_.define_parameters(
        sections_.contains("params") ? sections_.at("params").value : YAML::Node(), settings);
    const std::vector<Entry> ops = required_section("ops");
    declare(ops, whole_);
    for (const Entry& entry : declared_) read_definition(entry, definitions_.at(entry.key));
    definitions_.add_all(whole_, builder_);
    const bool needs_outputs = sections_.contains("outputs") || !has_effects_;
    for (const Entry& entry : needs_outputs ? required_section("outputs") : std::vector<Entry>()) {
      const std::string subject = fmt::format("{}: output '{}'", to_string(entry.where), entry.key);
      builder_.output(entry.key,
                      blaming(subject,
                              [&] {
                                return definitions_.operand(
                                    read_input(entry.value, whole_, nullptr), builder_);
                              }),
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
    // The version is checked before the keys. A file for a later release may have keys that are
    // unknown here, and its version is then the more helpful error.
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
    if (std::ssize(entries) > limits::kVertices) {
      throw GraphError(fmt::format("{}: '{}' has more than the limit of {} entries", place, key,
                                   limits::kVertices));
    }
    return entries;
  }

  std::int64_t integer_section(const std::string& key, std::int64_t fallback, std::int64_t minimum,
                               std::int64_t maximum) {
    if (!sections_.contains(key)) return fallback;
    const ArgumentSpec spec =
        arg::integer(key, "").within(static_cast<double>(minimum), static_cast<double>(maximum));
    const Entry& entry = sections_.at(key);
    return blaming(to_string(entry.where), [&] {
      return spec.coerce(source_.value(entry.value, false)).get<std::int64_t>();
    });
  }

  static bool is_conditional(const YAML::Node& yaml) { return yaml.IsMap() && yaml["if"]; }

  // Declares every name, including those within branches, before any definition is read. An
  // operator can then refer to one that is written further down.
  void declare(const std::vector<Entry>& ops, Block& block) {
    for (const Entry& entry : ops) {
      Definition& definition = definitions_.declare(entry.key, entry.where, block);
      declared_.push_back(entry);
      if (!is_conditional(entry.value)) continue;
      definition.branches.emplace();
      for (const int side : {0, 1}) {
        Block& branch = definition.branches->at(side);
        branch.owner = entry.key;
        const YAML::Node body = entry.value[kBranchKeys.at(side)];
        if (body && body.IsMap() && body["ops"])
          declare(source_.entries(body["ops"], "ops"), branch);
      }
    }
  }

  void check_keys(const YAML::Node& map, const std::vector<std::string>& known,
                  const std::vector<std::string>& needed) {
    for (const Entry& field : source_.entries(map, "a conditional")) {
      if (std::ranges::count(known, field.key) == 0)
        throw GraphError(
            fmt::format("unknown key '{}'{}", field.key, suggestion(field.key, known)));
    }
    for (const std::string& key : needed) {
      if (!map[key] || map[key].IsNull()) throw GraphError(fmt::format("needs `{}`", key));
    }
  }

  void read_conditional(const YAML::Node& fields, Definition& definition) {
    check_keys(fields, {"if", "then", "else"}, {"if", "then", "else"});
    definition.inputs.push_back(read_value(fields["if"], *definition.block, &definition));
    for (const int side : {0, 1}) {
      Block& branch = definition.branches->at(side);
      const YAML::Node body = fields[kBranchKeys.at(side)];
      blaming(fmt::format("in '{}'", kBranchKeys.at(side)), [&] {
        if (body.IsMap()) check_keys(body, {"ops", "result"}, {"result"});
        const YAML::Node result = body.IsMap() ? body["result"] : body;
        for (const Entry& entry : result.IsMap() ? source_.entries(result, "result")
                                                 : std::vector<Entry>{{"output", result, {}}})
          branch.results.emplace_back(entry.key, read_value(entry.value, branch, nullptr));
      });
    }
  }

  // An input, or a formula over the names of operators.
  Written read_value(const YAML::Node& written, const Block& block, Definition* user) {
    const YAML::Node yaml = source_.resolve(written);
    if (!yaml.IsScalar() || !is_reference(yaml)) return read_input(written, block, user);
    const std::string text = source_.text(yaml);
    if (definitions_.contains(text) || text.ends_with("pu()"))
      return read_input(written, block, user);
    Written value{.where = source_.where(written)};
    const Term formula = read_formula(text, 0, value.references, block, user);
    if (formula.operation != Operation::input || value.references.empty())
      value.formula = to_string(formula);
    return value;
  }

  // Parses a formula that refers to operators by name. Each distinct name is appended to
  // `references`, and becomes an input of the formula, numbered from `first`.
  Term read_formula(const std::string& text, std::size_t first, std::vector<Reference>& references,
                    const Block& block, Definition* user) {
    std::map<std::string, int> inputs;
    return parse_formula(text, [&](const std::string& name) {
      const auto [entry, fresh] = inputs.emplace(name, first + inputs.size());
      if (fresh) references.push_back(definitions_.refer(name, block, user));
      return entry->second;
    });
  }

  void read_definition(const Entry& entry, Definition& definition) {
    if (definition.branches) {
      definition.subject.op = "conditional";
      return blaming(definition.subject.describe(),
                     [&] { read_conditional(entry.value, definition); });
    }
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
    // In code, an explicit name keeps a vertex from being merged with its duplicates. In a file
    // every operator must have a name, so there it does not.
    definition.options = {.name = entry.key, .merge_if_named = true};
    blaming(definition.subject.describe(), [&] {
      for (const Entry& field : fields) {
        if (field.key == "op") continue;
        blaming(fmt::format("in '{}'", field.key), [&] { read_field(field, schema, definition); });
      }
      if (schema.role == Role::formula) name_inputs(definition);
    });
  }

  void name_inputs(Definition& expression) {
    for (auto& [keyword, written] : expression.keywords) {
      auto* text = std::get_if<Value>(&written.literal.content);
      if (keyword != "formula" || text == nullptr || !text->holds<std::string>()) continue;
      std::vector<Reference> named;
      *text = to_string(read_formula(text->get<std::string>(), expression.inputs.size(), named,
                                     *expression.block, &expression));
      for (const Reference& reference : named)
        expression.inputs.push_back({.references = {reference}});
    }
  }

  void read_field(const Entry& field, const Schema& schema, Definition& definition) {
    const bool built_in = field.key == "inputs" || field.key == "device" || field.key == "place" ||
                          field.key == "preserve";
    if (built_in && field.value.IsNull()) return;
    if (field.key == "inputs") {
      const YAML::Node inputs = source_.resolve(field.value);
      if (inputs.IsSequence()) {
        for (const YAML::Node& input : inputs)
          definition.inputs.push_back(read_input(input, *definition.block, &definition));
      } else {
        definition.inputs.push_back(read_input(inputs, *definition.block, &definition));
      }
    } else if (field.key == "device") {
      definition.options.device = read_device(field.value);
    } else if (field.key == "place") {
      const ArgumentSpec spec = arg::text("place", "");
      definition.options.place = spec.coerce(source_.value(field.value, true)).get<std::string>();
    } else if (field.key == "graph" && schema.role == Role::remote_part) {
      definition.keywords.emplace_back(field.key, Written{.literal = read_subgraph(field)});
    } else if (field.key == "preserve") {
      const ArgumentSpec spec = arg::flag("preserve", "");
      definition.options.preserve = spec.coerce(source_.value(field.value, false)).get<bool>();
    } else if (field.key == "input" && schema.find_argument("input") == nullptr) {
      throw GraphError("unknown argument 'input'; did you mean 'inputs'?");
    } else {
      const auto renamed = schema.renamed_arguments.find(field.key);
      const ArgumentSpec* spec = schema.find_argument(
          renamed == schema.renamed_arguments.end() ? field.key : renamed->second);
      definition.keywords.emplace_back(
          field.key, read_argument(field.value, spec == nullptr || spec->is_text(), definition));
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

  Device read_device(const YAML::Node& yaml) {
    // DALI calls a decoder that writes to the GPU "mixed".
    const ArgumentSpec spec = arg::text("device", "").one_of({"cpu", "gpu", "auto", "mixed"});
    const Value device = spec.coerce(source_.value(yaml, true));
    if (device == Value("auto")) return Device::automatic;
    return device == Value("cpu") ? Device::cpu : Device::gpu;
  }

  Written read_argument(const YAML::Node& written, bool as_text, Definition& user) {
    const YAML::Node yaml = as_text ? written : source_.resolve(written);
    if (!yaml.IsMap()) return {.literal = source_.value(yaml, as_text)};
    if (yaml.size() == 1 && yaml["from"])
      return {.references = {definitions_.refer(source_.text(yaml["from"]), *user.block, &user)}};
    if (yaml.size() == 1 && yaml["per_set"] && yaml["per_set"].IsSequence()) {
      PerSet per_set;
      for (const YAML::Node& item : yaml["per_set"])
        per_set.values.push_back(source_.value(item, as_text));
      return {.literal = per_set};
    }
    throw GraphError("a map must be {from: NAME} or {per_set: [VALUE, ...]}");
  }

  Written read_input(const YAML::Node& written, const Block& block, Definition* user) {
    const YAML::Node yaml = source_.resolve(written);
    if (!yaml.IsSequence()) {
      if (is_reference(yaml))
        return {.references = {definitions_.refer(source_.text(yaml), block, user)}};
      return {.literal = source_.value(yaml, false)};
    }
    Written term{.is_sets = true};
    for (const YAML::Node& item : yaml) {
      if (item.IsSequence()) throw GraphError("lists cannot be nested");
      if (is_reference(item))
        term.references.push_back(definitions_.refer(source_.text(item), block, user));
    }
    if (term.references.empty()) return {.literal = source_.value(yaml, false)};
    if (term.references.size() != yaml.size())
      throw GraphError("a list of input sets cannot hold constants");
    return term;
  }

  // A name wins over a literal that looks the same, such as `on`.
  bool is_reference(const YAML::Node& yaml) {
    return definitions_.contains(source_.text(yaml)) ||
           source_.value(yaml, false).holds<std::string>();
  }

  YamlSource source_;
  const SchemaSet& schemas_;
  GraphBuilder builder_;
  int depth_;
  std::int64_t subgraph_bytes_ = 0;
  bool has_effects_ = false;
  std::map<std::string, Entry> sections_;
  Block whole_;
  Definitions definitions_;
  std::vector<Entry> declared_;
};

Graph parse_nested(std::string_view yaml, const std::string& file_name, const SchemaSet& schemas,
                   const Settings& settings, int depth) {
  try {
    return PipelineParser(text_of_file(yaml, file_name), file_name, schemas, depth).read(settings);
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
