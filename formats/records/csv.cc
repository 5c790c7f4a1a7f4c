#include "formats/records/csv.h"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>

#include "core/file.h"
#include "core/system/log.h"
#include "core/system/text.h"

namespace headrace {

std::size_t collapse_quotes(std::span<char> inside) {
  std::size_t length = 0;
  for (std::size_t index = 0; index < inside.size(); ++index) {
    inside[length++] = inside[index];
    if (inside[index] == '"' && index + 1 < inside.size() && inside[index + 1] == '"') ++index;
  }
  return length;
}

CsvRows::CsvRows(std::string_view contents, std::string path, Quotes quotes,
                 Cancellation cancellation)
    : rest_(text_of_file(contents, path)),
      path_(std::move(path)),
      has_quotes_(quotes != Quotes::plain_text),
      doubts_quotes_(quotes == Quotes::unstated),
      cancellation_(cancellation) {
  check_encoding();
  choose_separator();
  if (!read_row(header_)) throw FileError(path_, "is empty");
  header_line_ = row_line_;
}

void CsvRows::check_encoding() {
  iconv_t opened = iconv_open("UTF-8", "UTF-8");
  if (reinterpret_cast<std::intptr_t>(opened) == -1)
    throw MachineError(path_ + ": cannot check its encoding: iconv is out of resources");
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::array<char, 4096> discarded{};
  char* input = const_cast<char*>(rest_.data());
  for (std::size_t left = rest_.size(); left > 0;) {
    cancellation_.check();
    char* output = discarded.data();
    std::size_t room = discarded.size();
    if (iconv(converter.get(), &input, &left, &output, &room) != SIZE_MAX || errno == E2BIG)
      continue;
    row_line_ += std::ranges::count(rest_.substr(0, rest_.size() - left), '\n');
    fail("the line is not UTF-8; save the file as UTF-8");
  }
}

void CsvRows::choose_separator() {
  // Excel may state the separator in a first line such as "sep=;".
  if (rest_.starts_with("sep=") && rest_.find_first_of("\r\n") == 5) {
    cell_ends_[0] = rest_[4];
    rest_.remove_prefix(5);
    return;
  }
  std::string_view first = rest_.substr(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  first = first.substr(0, first.find_first_of("\r\n"));
  std::string unquoted;
  bool is_quoted = false;
  for (const char letter : first) {
    is_quoted = is_quoted != (has_quotes_ && letter == '"');
    if (!is_quoted) unquoted += letter;
  }
  cell_ends_[0] = std::ranges::max({'\t', ',', ';', '|'}, {},
                                   [&](char sign) { return std::ranges::count(unquoted, sign); });
}

void CsvRows::fail(const std::string& reason) const {
  throw FileError(fmt::format("{}:{}", path_, row_line_), reason);
}

std::size_t CsvRows::column(const std::string& name) const {
  const std::string place = fmt::format("{}:{}", path_, header_line_);
  const auto is_same = [&](const std::string& cell) { return cell == name; };
  const auto is_alike = [&](const std::string& cell) { return lowercase(cell) == lowercase(name); };
  if (std::ranges::count_if(header_, is_same) == 1)
    return std::ranges::find_if(header_, is_same) - header_.begin();
  const auto count = std::ranges::count_if(header_, is_alike);
  if (count == 1) return std::ranges::find_if(header_, is_alike) - header_.begin();
  if (count > 1) throw FileError(place, fmt::format("the header has '{}' {} times", name, count));
  throw FileError(place,
                  fmt::format("the header has no column '{}'{}", name, suggestion(name, header_)));
}

bool CsvRows::next(std::vector<std::string>& cells) {
  if (!read_row(cells)) return false;
  // Spreadsheets add empty cells on the right.
  const auto width_of = [](const std::vector<std::string>& row) {
    return std::find_if(row.rbegin(), row.rend(), [](const auto& cell) { return !cell.empty(); })
               .base() -
           row.begin();
  };
  if (std::ssize(cells) < width_of(header_) || width_of(cells) > std::ssize(header_))
    fail(fmt::format("the row has {} cells, and the header {}", cells.size(), header_.size()));
  cells.resize(header_.size());
  return true;
}

bool CsvRows::read_row(std::vector<std::string>& cells) {
  while (!rest_.empty()) {
    cancellation_.check();
    row_line_ = line_;
    const char* start = rest_.data();
    cells = {read_cell()};
    while (rest_.starts_with(cell_ends_[0])) {
      rest_.remove_prefix(1);
      cells.push_back(read_cell());
    }
    if (doubts_quotes_ && line_ > row_line_ && !header_.empty())
      doubt_quotes({start, rest_.data()});
    if (rest_.starts_with("\r\r\n")) rest_.remove_prefix(1);  // From Python's csv on Windows.
    if (rest_.starts_with('\r')) rest_.remove_prefix(1);
    if (rest_.starts_with('\n')) rest_.remove_prefix(1);
    ++line_;
    if (!std::ranges::all_of(cells, &std::string::empty)) return true;
  }
  return false;
}

// Checks a row that spans several lines. In transcripts, one sentence may open a quote and a later
// one close it, and reading that as one cell would swallow the rows between. So the row is in doubt
// if each of its lines has enough cells to be a row itself. A file that is separated by tabs or
// bars is then refused, since those are seldom quoted. Other files get only one warning, since they
// usually are quoted, and their long texts often hold enough commas by chance.
void CsvRows::doubt_quotes(std::string_view row) {
  const char separator = cell_ends_[0];
  const auto is_whole = [&](const std::string& line) {
    return trim(line).empty() || std::ranges::count(line, separator) + 1 >= std::ssize(header_);
  };
  if (!std::ranges::all_of(split(row, row.find('\n') == std::string_view::npos ? '\r' : '\n'),
                           is_whole))
    return;
  const std::string doubt = fmt::format(
      "a quote joins lines {} to {} into one row, though each could be a row itself; set `quoted` "
      "to false if quotes are plain text here, or else to true",
      row_line_, line_);
  if (header_.size() > 1 && (separator == '\t' || separator == '|')) fail(doubt);
  log_warning(fmt::format("{}:{}: {}", path_, row_line_, doubt));
  doubts_quotes_ = false;
}

void CsvRows::skip_spaces() {
  while (rest_.starts_with(' ') && cell_ends_[0] != ' ') rest_.remove_prefix(1);
}

std::string CsvRows::read_cell() {
  skip_spaces();
  if (has_quotes_ && rest_.starts_with('"')) return read_quoted_cell();
  const std::string_view cell = rest_.substr(0, rest_.find_first_of(cell_ends_));
  rest_.remove_prefix(cell.size());
  return std::string(trim(cell));
}

std::string CsvRows::read_quoted_cell() {
  constexpr const char* kAdvice = "; if quotes are plain text here, set `quoted` to false";
  std::size_t close = 0;
  do {
    close = rest_.find('"', close + 1);
    if (close == std::string_view::npos) fail(fmt::format("a quote is never closed{}", kAdvice));
  } while (rest_.substr(++close).starts_with('"'));
  std::string cell(rest_.substr(1, close - 2));
  cell.resize(collapse_quotes(cell));
  rest_.remove_prefix(close);
  skip_spaces();
  if (!rest_.empty() && cell_ends_.find(rest_.front()) == std::string::npos)
    fail(fmt::format("text follows a closing quote{}", kAdvice));
  std::string plain;
  for (std::size_t index = 0; index < cell.size(); ++index) {
    if (cell.compare(index, 2, "\r\n") != 0) plain += cell[index] == '\r' ? '\n' : cell[index];
  }
  line_ += std::ranges::count(plain, '\n');
  return plain;
}

}  // namespace headrace
