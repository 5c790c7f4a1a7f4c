#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <span>
#include "core/system/cancellation.h"

namespace headrace {

// Turns each doubled quote in the inside of a quoted cell into one, in place. Returns the new
// length.
std::size_t collapse_quotes(std::span<char> inside);

// Rows of CSV or TSV. The separator is whichever of tab, `,`, `;` and `|` the header holds most of.
// Errors are FileErrors that name the line.
class CsvRows {
 public:
  // With `unstated`, quotes enclose cells too, but a row that would also make sense with plain
  // quotes gives a warning or an error. `doubt_quotes` says when.
  enum class Quotes : std::uint8_t { plain_text, enclose_cells, unstated };

  // `contents` must outlive it.
  CsvRows(std::string_view contents, std::string path, Quotes quotes,
          Cancellation cancellation = {});

  const std::vector<std::string>& header() const { return header_; }
  // Returns the place of a column. If no name matches exactly, letter case is ignored.
  std::size_t column(const std::string& name) const;

  // Gives as many cells as the header has, without the spaces around them. Rows that hold nothing
  // are passed over. False at the end.
  bool next(std::vector<std::string>& cells);
  // The line on which the most recent row started.
  std::int64_t line() const { return row_line_; }
  [[noreturn]] void fail(const std::string& reason) const;

 private:
  void check_encoding();
  void choose_separator();
  bool read_row(std::vector<std::string>& cells);
  void doubt_quotes(std::string_view row);
  std::string read_cell();
  std::string read_quoted_cell();
  void skip_spaces();

  std::string_view rest_;
  std::string path_;
  bool has_quotes_;
  bool doubts_quotes_;
  Cancellation cancellation_;
  std::string cell_ends_ = ",\r\n";  // The separator comes first.
  std::int64_t line_ = 1;
  std::int64_t row_line_ = 1;
  std::int64_t header_line_ = 1;
  std::vector<std::string> header_;
};

}  // namespace headrace
