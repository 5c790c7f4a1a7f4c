#include "tools/cli/sample_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/file.h"
#include "core/npy.h"

namespace headrace::cli {
namespace {

namespace fs = std::filesystem;

std::int64_t prepare_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw FileError(folder, "cannot create the folder: " + error.message());
  return std::count_if(
      fs::directory_iterator(folder), fs::directory_iterator(),
      [](const fs::directory_entry& entry) { return entry.path().extension() == ".npy"; });
}

}  // namespace

SampleWriter::SampleWriter(fs::path folder, const Plan& plan,
                           std::optional<std::int64_t> resumed_count)
    : folder_(std::move(folder)) {
  std::int64_t held = 0;
  for (const auto& [name, port] : plan.outputs) {
    if (name.empty() || name == "." || name == ".." ||
        name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      throw GraphError(fmt::format("--out cannot name a folder after output '{}'", name));
    }
    held = std::max(held, prepare_folder(folder_ / name));
  }
  if (held > 0 && !resumed_count) {
    throw FileError(folder_, "already holds samples; remove them, or give --out another folder");
  }
  // Files past the checkpoint are from a step that was cut short, and are written again.
  count_ = std::min(held, resumed_count.value_or(0));
}

fs::path SampleWriter::path_of(const std::string& output, std::int64_t count) const {
  return folder_ / output / fmt::format("{:08}.npy", count);
}

void SampleWriter::write(const StepResult& step) {
  for (std::int64_t index = 0; index < step.valid_count; ++index, ++count_) {
    for (const auto& [name, batch] : step.outputs)
      write_file(path_of(name, count_), to_npy(batch[index]));
  }
}

}  // namespace headrace::cli
