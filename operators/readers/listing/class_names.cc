#include "operators/readers/listing/class_names.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <cstdlib>
#include <memory>
#include <unordered_map>

#include "core/system/log.h"

namespace headrace {
namespace {

// Returns a form of `name` that is the same for all names that are alike. If the name is not UTF-8,
// its case and Unicode form are left as they are.
std::string essence_of(const std::string& name) {
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free);
  std::string essence = folded ? reinterpret_cast<const char*>(folded.get()) : name;
  std::erase_if(essence, [](char letter) { return letter == ' ' || letter == '\t'; });
  while (essence.size() > 1 && std::string_view(".,;:").find(essence.back()) != std::string::npos)
    essence.pop_back();
  return essence;
}

}  // namespace

void warn_of_alike_classes(const std::vector<std::string>& names, const std::string& place,
                           const Cancellation& cancellation) {
  std::unordered_map<std::string, std::size_t> labels;
  std::int64_t count = 0;
  std::string example;
  for (std::size_t label = 0; label < names.size(); ++label) {
    cancellation.check();
    const auto [earlier, is_new] = labels.emplace(essence_of(names[label]), label);
    if (is_new || count++ > 0) continue;
    example = fmt::format("'{}' (label {}) and '{}' (label {})", names[earlier->second],
                          earlier->second, names[label], label);
  }
  if (count == 0) return;
  log_warning(
      fmt::format("{}: {} class name(s) differ from another only in case, spacing, "
                  "punctuation or Unicode form, such as {}",
                  place, count, example));
}

}  // namespace headrace
