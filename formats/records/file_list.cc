#include "formats/records/file_list.h"

#include <fmt/format.h>

#include <span>

#include <algorithm>
#include <climits>

#include "core/error.h"
#include "core/system/text.h"
#include "formats/records/csv.h"

namespace headrace {
namespace {

constexpr std::size_t kLongestQuotedLine = 200;

bool is_punctuation(char letter) { return letter == ',' || letter == ';' || letter == '|'; }
bool is_separator(char letter) { return letter == ' ' || letter == '\t' || is_punctuation(letter); }
bool is_quoted(std::string_view field) {
  return field.size() >= 2 && field.front() == '"' && field.back() == '"';
}
std::string_view unquote(std::string_view field) {
  return is_quoted(field) ? field.substr(1, field.size() - 2) : field;
}

// `line` is trimmed, not empty, and part of `table.text`.
void add_line(std::string_view line, bool has_labels, FileTable& table) {
  const std::size_t label_start =
      has_labels ? std::find_if(line.rbegin(), line.rend(), is_separator).base() - line.begin()
                 : line.size();
  const auto label =
      !has_labels ? 0 : parse_number<std::int32_t>(unquote(line.substr(label_start)));
  std::string_view field = trim(line.substr(0, label_start));
  if (!field.empty() && is_punctuation(field.back()))
    field = trim(field.substr(0, field.size() - 1));
  const std::string_view path = unquote(field);
  if (!label || path.empty()) {
    throw Error(fmt::format("expected a path and then a 32-bit integer label, but found '{}'{}",
                            line.substr(0, kLongestQuotedLine),
                            table.entries.empty() ? "; if that is a header, remove it" : ""));
  }
  if (path.size() >= PATH_MAX)
    throw Error(fmt::format("the path has more than {} bytes", PATH_MAX - 1));
  const std::size_t offset = path.data() - table.text.data();
  const std::size_t length =
      is_quoted(field) ? collapse_quotes(std::span(table.text).subspan(offset, path.size()))
                       : path.size();
  table.entries.push_back({offset, static_cast<std::uint32_t>(length), *label});
}

}  // namespace

FileTable parse_file_list(std::string contents, const std::string& list_path, bool has_labels,
                          const Cancellation& cancellation) {
  FileTable table{.text = std::move(contents)};
  std::string_view rest = text_of_file(table.text, list_path);
  const char line_end = rest.find('\n') == std::string_view::npos ? '\r' : '\n';
  table.entries.reserve(std::ranges::count(rest, line_end) + 1);
  for (std::int64_t number = 1; !rest.empty(); ++number) {
    cancellation.check();
    const std::size_t end = std::min(rest.find(line_end), rest.size());
    const std::string_view line = trim(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
    try {
      if (line.find('\r') != std::string_view::npos)
        throw Error("the line holds a stray carriage return");
      if (!line.empty()) add_line(line, has_labels, table);
    } catch (const Error& error) {
      throw Error(fmt::format("{}:{}: {}", list_path, number, error.what()));
    }
  }
  if (table.entries.empty()) throw Error(fmt::format("{}: the list names no files", list_path));
  return table;
}

}  // namespace headrace
