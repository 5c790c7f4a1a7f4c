#include "tools/cli/sample_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/file.h"

namespace headrace::cli {
namespace {

namespace fs = std::filesystem;

// NumPy's format, version 1.0.
std::string to_npy(const Tensor& tensor) {
  constexpr std::string_view kMagic("\x93NUMPY\x01\x00", 8);
  constexpr std::size_t kAlignment = 64;
  const char kind = name_of(tensor.dtype()).front();  // NumPy's letters are b, u, i and f too.
  const std::int64_t size = size_of(tensor.dtype());
  std::string header = fmt::format(
      "{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size == 1 ? '|' : '<',
      kind, size, fmt::join(tensor.shape(), ", "), tensor.shape().rank() == 1 ? "," : "");
  const std::size_t unpadded = kMagic.size() + 2 + header.size() + 1;
  header.append((kAlignment - unpadded % kAlignment) % kAlignment, ' ').push_back('\n');
  std::string file(kMagic);
  file += {static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return file.append(header).append(reinterpret_cast<const char*>(tensor.bytes().data()),
                                    tensor.bytes().size());
}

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
