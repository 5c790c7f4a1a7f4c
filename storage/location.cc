#include "storage/location.h"

#include <fmt/format.h>

namespace headrace {

bool is_url(std::string_view location) {
  return location.starts_with("s3://") || location.starts_with("http://") ||
         location.starts_with("https://");
}

std::string join_location(std::string_view folder, std::string_view path) {
  if (folder.empty() || is_url(path) || path.starts_with('/')) return std::string(path);
  std::string joined(folder);
  if (!folder.ends_with('/')) joined += '/';
  if (!is_url(folder)) return joined.append(path);
  while (path.starts_with("./")) path.remove_prefix(2);
  return is_s3(folder) ? joined.append(path) : joined + escape_url(path, "/");
}

std::string_view folder_of(std::string_view location) {
  return location.substr(0, location.size() - name_in_folder(location).size());
}

std::string_view name_in_folder(std::string_view location) {
  return location.substr(location.rfind('/') + 1);
}

std::string escape_url(std::string_view text, std::string_view kept) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
  std::string escaped;
  for (const char letter : text) {
    if (kPlain.find(letter) != std::string_view::npos ||
        kept.find(letter) != std::string_view::npos) {
      escaped += letter;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(letter));
    }
  }
  return escaped;
}

bool is_hidden(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found";
}

}  // namespace headrace
