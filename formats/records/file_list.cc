#include "formats/records/file_list.h"

#include <fmt/format.h>

#include <span>

#include <algorithm>
#include <climits>
#include <cmath>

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

// Takes the last field off `line`.
std::string_view pop_field(std::string_view& line) {
  const std::size_t start =
      std::find_if(line.rbegin(), line.rend(), is_separator).base() - line.begin();
  const std::string_view field = unquote(line.substr(start));
  line = trim(line.substr(0, start));
  if (!line.empty() && is_punctuation(line.back())) line = trim(line.substr(0, line.size() - 1));
  return field;
}

// Takes up to two numbers off `line`, as long as one is left for the label.
FileTable::Times pop_times(std::string_view& line) {
  constexpr double kLongestSeconds = 1e9;
  FileTable::Times times;
  // A spreadsheet writes separators for the times that a row leaves out.
  while (!line.empty() && is_separator(line.back())) line.remove_suffix(1);
  const std::string_view last_cell = line.substr(line.find_last_of(";\t") + 1);
  if (last_cell.size() < line.size() && last_cell.find(',') != std::string_view::npos)
    throw Error("a time has a decimal comma; write it with a point");
  for (int count = 0; count < 2; ++count) {
    std::string_view rest = line;
    const std::optional<double> last = parse_number<double>(pop_field(rest));
    if (std::string_view before = rest; !last || !parse_number<double>(pop_field(before))) break;
    if (std::isnan(*last) || std::abs(*last) > kLongestSeconds)
      throw Error(fmt::format("{} is no time in seconds", *last));
    times = {*last, times.start};
    line = rest;
  }
  if (times.end > 0 && times.end <= times.start)
    throw Error(fmt::format("the end, {}, is not after the start, {}", times.end, times.start));
  return times;
}

// `line` is trimmed, not empty, and part of `table.text`.
void add_line(std::string_view line, ListColumns columns, FileTable& table) {
  std::string_view field = line;
  if (std::ranges::all_of(line, is_separator)) return;  // A spreadsheet's empty row.
  if (columns == ListColumns::label_and_times) table.times.push_back(pop_times(field));
  if (columns == ListColumns::none && is_punctuation(field.back()))
    field = trim(field.substr(0, field.size() - 1));
  const auto label =
      columns == ListColumns::none ? 0 : parse_number<std::int32_t>(pop_field(field));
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

FileTable parse_file_list(std::string contents, const std::string& list_path, ListColumns columns,
                          const Cancellation& cancellation) {
  FileTable table{.text = std::move(contents)};
  table.entries.reserve(std::ranges::count(table.text, '\n') + 1);
  for_each_line(table.text, list_path, [&](std::string_view line, std::int64_t /*number*/) {
    cancellation.check();
    add_line(line, columns, table);
  });
  if (table.entries.empty()) throw Error(fmt::format("{}: the list names no files", list_path));
  return table;
}

}  // namespace headrace
