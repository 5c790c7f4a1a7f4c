#include "core/system/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/file.h"
#include "core/system/secrets.h"

namespace headrace {
namespace {

constexpr std::size_t kLongestComparedWord = 100;
constexpr std::size_t kLongestListing = 24;

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal =
          std::exchange(row[column], std::min({replaced, row[column] + 1, row[column - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string_view trim(std::string_view text) {
  const auto is_blank = [](char letter) {
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
  };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : without_secrets(text)) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code == 0x7f) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += letter;
    }
  }
  return result;
}

std::string_view text_of_file(std::string_view contents, const std::string& path) {
  if (contents.find('\0') != std::string_view::npos) {
    throw FileError(path, "is UTF-16 or binary, not UTF-8 text; save it as UTF-8");
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (contents.starts_with(kByteOrderMark)) contents.remove_prefix(kByteOrderMark.size());
  return contents;
}

void for_each_line(std::string_view contents, const std::string& path,
                   const std::function<void(std::string_view, std::int64_t)>& visit) {
  std::string_view rest = text_of_file(contents, path);
  const char line_end = rest.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (std::int64_t number = 1; !rest.empty(); ++number) {
    const std::size_t end = std::min(rest.find(line_end), rest.size());
    const std::string_view line = trim(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
    try {
      if (line.find('\r') != std::string_view::npos)
        throw Error("the line holds a stray carriage return");
      if (!line.empty()) visit(line, number);
    } catch (const Error& error) {
      throw Error(fmt::format("{}:{}: {}", path, number, error.what()));
    }
  }
}

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  const std::string typed = lowercase(word.substr(0, kLongestComparedWord));
  const std::string* best = nullptr;
  std::size_t best_distance = std::max<std::size_t>(typed.size() / 3, typed.size() > 3 ? 2 : 1) + 1;
  for (const std::string& candidate : known) {
    const std::size_t distance =
        edit_distance(typed, lowercase(candidate.substr(0, kLongestComparedWord)));
    if (distance < best_distance) {
      best = &candidate;
      best_distance = distance;
    }
  }
  if (best != nullptr) return fmt::format("; did you mean '{}'?", *best);
  if (known.empty() || known.size() > kLongestListing) return "";
  return fmt::format("; choose from {}", fmt::join(known, ", "));
}

}  // namespace headrace
