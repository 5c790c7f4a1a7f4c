#include "graph/yaml/yaml_source.h"

#include <fmt/format.h>
#include <yaml-cpp/depthguard.h>

#include <optional>
#include <set>

#include "core/limits.h"
#include "core/system/text.h"

namespace headrace {
namespace {

// Braces end a plain scalar inside `{...}` and `[...]`. So that `${name}` works there unquoted,
// its braces become these private-use characters before parsing.
constexpr std::string_view kOpen = "$\ue000";
constexpr std::string_view kClose = "\ue001";
constexpr std::int64_t kBytesPerValue = 64;

std::string hide_braces(std::string_view text) {
  std::string result;
  for (std::size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
    result += text.substr(0, start);
    text.remove_prefix(start + 2);
    const std::size_t end = text.find_first_of("${}\n");
    if (end != std::string_view::npos && text[end] == '}') {
      result.append(kOpen).append(trim(text.substr(0, end))).append(kClose);
      text.remove_prefix(end + 1);
    } else {
      result += "${";
    }
  }
  return result.append(text);
}

// YAML counts a lone carriage return as a line end, and yaml-cpp does not.
std::string with_line_feeds(std::string text) {
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (text[index] == '\r' && text[index + 1] != '\n') text[index] = '\n';
  }
  return text;
}

// The usual reasons why a file that looks right does not parse.
const char* syntax_hint(std::string_view text) {
  if (text.find("\n\t") != std::string_view::npos) return "; indent with spaces, not tabs";
  if (text.find("\u00a0") != std::string_view::npos) return "; the file has a no-break space";
  return text.starts_with("```") ? "; remove the Markdown fence" : "";
}

std::optional<std::string> sole_parameter(const YAML::Node& yaml) {
  if (!yaml.IsScalar()) return std::nullopt;
  const std::string& text = yaml.Scalar();
  if (!text.starts_with(kOpen) || !text.ends_with(kClose) || text.rfind(kOpen) != 0)
    return std::nullopt;
  return text.substr(kOpen.size(), text.size() - kOpen.size() - kClose.size());
}

Value typed_scalar(const std::string& text) {
  const std::string word = lowercase(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  if (const auto integer = parse_number<std::int64_t>(text)) return *integer;
  if (const auto real = parse_number<double>(text)) return *real;
  return text;
}

}  // namespace

YamlSource::YamlSource(std::string_view text, std::string file) : file_(std::move(file)) {
  const auto refuse = [&](const YAML::Exception& error, std::string_view reason) {
    throw GraphError(fmt::format("{}:{}: not valid YAML: {}", file_, error.mark.line + 1, reason));
  };
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(with_line_feeds(hide_braces(text)));
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.empty()) throw GraphError(file_ + ": the pipeline file is empty");
    if (documents.size() > 1) {
      throw GraphError(to_string(where(documents[1])) +
                       ": a pipeline file holds one YAML document");
    }
    root_.reset(documents.front());
  } catch (const YAML::DeepRecursion& error) {
    refuse(error, "it is nested too deeply");
  } catch (const YAML::Exception& error) {
    refuse(error, error.msg + syntax_hint(text));
  }
}

SourceLocation YamlSource::where(const YAML::Node& yaml) const {
  return {file_, yaml.Mark().line + 1};
}

std::vector<YamlSource::Entry> YamlSource::entries(const YAML::Node& map, std::string_view what) {
  if (!map.IsMap()) {
    throw GraphError(
        fmt::format("{}: {} must be a map of `name: value`", to_string(where(map)), what));
  }
  std::vector<Entry> result;
  std::set<std::string> seen;
  for (const auto& item : map) {
    const SourceLocation place = where(item.first);
    blaming(fmt::format("{}: {}", to_string(place), what), [&] {
      const std::string& key = item.first.Scalar();
      spend(1 + std::ssize(key) / kBytesPerValue);
      if (key.empty()) throw GraphError("a name must be a text that is not empty");
      if (!seen.insert(key).second) throw GraphError(fmt::format("'{}' is given twice", key));
      result.push_back({key, item.second, place});
    });
  }
  return result;
}

void YamlSource::define_parameters(const YAML::Node& declared,
                                   const std::map<std::string, std::string>& settings) {
  std::vector<std::string> names;
  std::optional<Entry> missing;
  for (const Entry& entry :
       declared.IsNull() ? std::vector<Entry>() : entries(declared, "params")) {
    names.push_back(entry.key);
    const auto setting = settings.find(entry.key);
    if (setting != settings.end()) {
      parameters_.emplace(entry.key, Parameter{YAML::Node(setting->second), true});
    } else {
      if (entry.value.IsNull() && !missing) missing.emplace(entry);
      parameters_.emplace(entry.key, Parameter{entry.value});
    }
  }
  for (const auto& [name, text] : settings) {
    if (!parameters_.contains(name)) {
      throw GraphError(fmt::format("{}: there is no parameter '{}' to set{}", file_, name,
                                   suggestion(name, names)));
    }
  }
  if (missing) {
    throw GraphError(fmt::format("{0}: parameter '{1}' has no value; give one with --set {1}=VALUE",
                                 to_string(missing->where), missing->key));
  }
}

const YamlSource::Parameter& YamlSource::parameter(const std::string& name) const {
  const auto found = parameters_.find(name);
  if (found == parameters_.end()) {
    std::vector<std::string> names;
    names.reserve(parameters_.size());
    for (const auto& [known, value] : parameters_) names.push_back(known);
    throw GraphError(
        fmt::format("'${{{}}}' is not declared under params{}", name, suggestion(name, names)));
  }
  if (found->second.value.Scalar().find(kOpen) != std::string::npos) {
    throw GraphError(
        fmt::format("the default of parameter '{}' cannot use another parameter", name));
  }
  return found->second;
}

YAML::Node YamlSource::resolve(const YAML::Node& yaml) {
  spend(1);
  const auto name = sole_parameter(yaml);
  if (!name) return yaml;
  const Parameter& found = parameter(*name);
  if (!found.from_setting) return found.value;
  try {
    return YAML::Load(found.value.Scalar());
  } catch (const YAML::Exception& error) {
    throw GraphError(fmt::format("cannot read the value of parameter '{}': {}", *name, error.msg));
  }
}

std::string YamlSource::text(const YAML::Node& yaml) {
  if (!yaml.IsScalar()) throw GraphError("expected a single value, not a list, map or null");
  std::string_view rest = yaml.Scalar();
  spend(1 + std::ssize(rest) / kBytesPerValue);
  std::string result;
  for (std::size_t start = 0; (start = rest.find(kOpen)) != std::string_view::npos;) {
    const std::size_t end = rest.find(kClose, start);
    if (end == std::string_view::npos) break;
    const std::string name(rest.substr(start + kOpen.size(), end - start - kOpen.size()));
    const YAML::Node& value = parameter(name).value;
    if (!value.IsScalar())
      throw GraphError(fmt::format("parameter '{}' is not a single value", name));
    spend(1 + std::ssize(value.Scalar()) / kBytesPerValue);
    result.append(rest.substr(0, start)).append(value.Scalar());
    rest.remove_prefix(end + kClose.size());
  }
  return result.append(rest);
}

Value YamlSource::scalar(const YAML::Node& yaml, bool as_text) {
  if (yaml.IsNull()) return {};
  if (as_text) return text(yaml);
  const YAML::Node resolved = resolve(yaml);
  const bool quoted = resolved.Tag() == "!";
  return quoted ? Value(text(resolved)) : typed_scalar(text(resolved));
}

Value YamlSource::value(const YAML::Node& yaml, bool as_text) {
  // A setting used as text is never parsed: a path may hold `#`, `:` or `[`.
  if (const auto name = sole_parameter(yaml); name && as_text && parameter(*name).from_setting) {
    return text(yaml);
  }
  const YAML::Node resolved = resolve(yaml);
  if (!resolved.IsSequence()) return scalar(resolved, as_text);
  Value::List items;
  for (const YAML::Node& item : resolved) {
    if (item.IsSequence()) throw GraphError("lists cannot be nested");
    spend(1);
    items.push_back(scalar(item, as_text));
  }
  return items;
}

// Counts the values that have been read, and throws past a limit. Limiting the file's size is not
// enough, since aliases and parameters let a small file expand into a huge one.
void YamlSource::spend(std::int64_t values) {
  values_read_ += values;
  if (values_read_ > limits::kPipelineValues) {
    throw GraphError(fmt::format("the file expands to more than the limit of {} values",
                                 limits::kPipelineValues));
  }
}

}  // namespace headrace
