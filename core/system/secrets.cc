#include "core/system/secrets.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr std::string_view kSchemeEnd = "://";
constexpr std::string_view kStars = "***";
constexpr std::size_t kNone = std::string_view::npos;

std::string_view before_any(std::string_view text, std::string_view stops) {
  return text.substr(0, text.find_first_of(stops));
}

// Finds the `@` that ends the login name and password in `rest`, the text after a URL's `://`.
std::size_t end_of_user(std::string_view rest) {
  const std::string_view authority = before_any(rest, "/?\n");
  if (const std::size_t at = authority.rfind('@'); at != kNone) return at;
  // A pasted password may hold an unescaped `/` or `?`, which hides the `@` from the search above.
  // The sign of that is a colon that is followed by something other than a port number.
  const std::string_view host = before_any(authority, " \"'");
  const std::size_t colon = host.find(':');
  if (colon == kNone || host.starts_with('[')) return kNone;
  const std::string_view port = host.substr(colon + 1);
  const bool is_port = !port.empty() && port.find_first_not_of("0123456789") == kNone;
  return is_port ? kNone : before_any(rest, " \n").find('@');
}

}  // namespace

std::string without_secrets(std::string_view text) {
  std::string shown;
  const auto keep = [&](std::size_t count) {
    shown += text.substr(0, count);
    text.remove_prefix(count);
  };
  const auto hide = [&](std::size_t count) {
    shown += kStars;
    text.remove_prefix(count);
  };
  for (std::size_t scheme = text.find(kSchemeEnd); scheme != kNone;
       scheme = text.find(kSchemeEnd)) {
    keep(scheme + kSchemeEnd.size());
    // In these URLs, `?` is part of the name or a wildcard.
    const bool has_query =
        !shown.ends_with("s3://") && !shown.ends_with("gs://") && !shown.ends_with("hf://");
    if (const std::size_t at = end_of_user(text); at != kNone) hide(at);
    // A path may hold spaces, so a space does not end the search for `?`. It ends at the next URL,
    // at the ": " that follows a file's name in a message, or at the end of the line.
    const std::string_view name = text.substr(0, std::min(text.find(kSchemeEnd), text.find(": ")));
    const std::size_t mark = before_any(name, "\n").find('?');
    if (!has_query || mark == kNone) continue;
    keep(mark + 1);
    const std::string_view query = before_any(text, " \n");
    // Punctuation at the end belongs to the sentence around the URL.
    const std::size_t length = query.find_last_not_of(":,;)]'\"") + 1;
    if (length > 0 && !query.starts_with(kStars)) hide(length);
  }
  return shown.append(text);
}

}  // namespace headrace
