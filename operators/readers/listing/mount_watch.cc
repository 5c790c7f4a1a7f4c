#include "operators/readers/listing/mount_watch.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "core/error.h"
#include "storage/location.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

std::string or_working_folder(std::string_view folder) {
  return folder.empty() ? "." : std::string(folder);
}

// For a folder that is missing, it is the device of the nearest one above it. So deleting a folder
// changes nothing, while unmounting it does.
dev_t device_of(fs::path folder) {
  struct stat status {};
  while (stat(or_working_folder(folder.native()).c_str(), &status) != 0 &&
         folder.has_relative_path())
    folder = folder.parent_path();
  return status.st_dev;
}

// What is wrong with a folder that should hold files. Empty if nothing is.
std::string fault_of(const std::string& folder) {
  std::error_code error;
  const bool is_empty = fs::is_empty(folder, error);
  if (error) return fmt::format("cannot be reached ({})", error.message());
  return is_empty ? "is empty" : "";
}

[[noreturn]] void report_loss(const std::string& folder, const std::string& fault) {
  throw MachineError(
      fmt::format("{}: the dataset's folder {}, unlike when it was listed; was its mount lost?",
                  folder, fault));
}

}  // namespace

void MountWatch::add(const std::vector<std::string>& files) {
  std::optional<std::string_view> shared;
  for (const std::string& file : files) {
    if (is_url(file)) continue;
    const std::string_view folder = folder_of(file);
    devices_[or_working_folder(folder)] = device_of(folder);
    const auto common = std::ranges::mismatch(folder, shared.value_or(folder)).in1 - folder.begin();
    shared = folder_of(folder.substr(0, common));
  }
  if (shared && fault_of(or_working_folder(*shared)).empty())
    roots_.push_back(or_working_folder(*shared));
}

void MountWatch::check() const {
  for (const std::string& root : roots_) {
    if (const std::string fault = fault_of(root); !fault.empty()) report_loss(root, fault);
  }
  for (const auto& [folder, device] : devices_) {
    if (device_of(folder) != device) report_loss(folder, "is on another device");
  }
}

}  // namespace headrace
