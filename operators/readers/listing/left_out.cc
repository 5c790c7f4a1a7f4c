#include "operators/readers/listing/left_out.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/system/log.h"
#include "core/system/text.h"
#include "formats/records/row_codec.h"
#include "storage/location.h"

namespace headrace {
namespace {

// A warning has an example for each of the commonest extensions, so that a few photos are not lost
// among many captions.
constexpr std::size_t kMostExamples = 6;

}  // namespace

void LeftOut::add_several(const std::string& reason, const std::string& example,
                          std::int64_t count) {
  Kind& kind = reasons_[reason][extension_of(example)];
  if (kind.count == 0 || example < kind.example) kind.example = example;
  kind.count += count;
}

void LeftOut::add(const std::string& reason, const std::string& name) {
  const std::scoped_lock lock(mutex_);
  ++count_;
  add_several(reason, name, 1);
}

std::string LeftOut::serialize() const {
  const std::scoped_lock lock(mutex_);
  RowWriter out;
  if (count_ > 0) out.add(count_);
  for (const auto& [reason, by_extension] : reasons_) {
    for (const auto& [extension, kind] : by_extension)
      out.add_text(reason).add_text(kind.example).add(kind.count);
  }
  return out.bytes;
}

void LeftOut::add_serialized(std::string_view bytes) {
  if (bytes.empty()) return;
  const std::scoped_lock lock(mutex_);
  RowReader in(bytes);
  for (count_ += in.count(INT32_MAX); !in.is_over();) {
    const std::string reason(in.text());
    const std::string example(in.text());
    add_several(reason, example, in.count(INT32_MAX));
  }
}

void LeftOut::add_expected() {
  const std::scoped_lock lock(mutex_);
  ++count_;
}

void LeftOut::add_hidden(const std::string& path) {
  if (is_clutter(path)) return add_expected();
  add("hidden file(s) or folder(s)", path);
}

std::int64_t LeftOut::report(const std::string& place) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [reason, by_extension] : reasons_) {
    std::vector<Kind> kinds;
    std::int64_t count = 0;
    for (const auto& [extension, kind] : by_extension) count += kinds.emplace_back(kind).count;
    std::ranges::stable_sort(kinds, std::greater(), &Kind::count);
    kinds.resize(std::min(kinds.size(), kMostExamples));
    std::vector<std::string> examples;
    examples.reserve(kinds.size());
    for (const Kind& kind : kinds) examples.push_back(kind.example);
    log_warning(fmt::format("{}: leaving out {} {}, such as {}", place, count, reason,
                            fmt::join(examples, ", ")));
  }
  return count_;
}

bool is_clutter(std::string_view path) {
  constexpr std::array kStarts = {"._",           ".DS_Store",  ".git",       ".ipynb_checkpoints",
                                  ".svn",         ".Trash",     ".fseventsd", ".Spotlight",
                                  ".AppleDouble", "__MACOSX",   "@eaDir",     "lost+found",
                                  "Thumbs.db",    "desktop.ini"};
  return std::ranges::any_of(split(path, '/'), [&](const std::string& part) {
    return std::ranges::any_of(kStarts, [&](const char* start) { return part.starts_with(start); });
  });
}

std::string extension_of(std::string_view path) {
  const std::string_view name = name_in_folder(path);
  return lowercase(name.substr(std::min(name.rfind('.'), name.size())));
}

}  // namespace headrace
