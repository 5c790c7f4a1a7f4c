// Times libjpeg's region decoding alone: the recipe's windows from files in memory, with no
// runtime, resize or output. Prints samples per second.

#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <future>

#include "core/file.h"
#include "core/system/log.h"
#include "formats/image/image_decoder.h"
#include "operators/image/random_window.h"
#include "operators/readers/listing/folder_scan.h"

namespace headrace {
namespace {

double samples_per_second(const std::filesystem::path& root, int threads, std::int64_t count) {
  const FileTable table = scan_folder(root, {.files = {"*.jpg", "*.jpeg"}});
  std::vector<std::string> files;
  for (const FileTable::Entry& entry : table.entries) {
    if (std::ssize(files) < count)
      files.push_back(read_file(root / table.path(entry), limits::kSampleFileBytes));
  }
  BufferPool pool;
  std::atomic<std::int64_t> next = 0;
  const auto decode = [&] {
    for (std::int64_t index = next++; index < count; index = next++) {
      const std::string& file = files[index % files.size()];
      const auto image =
          open_image({reinterpret_cast<const std::uint8_t*>(file.data()), file.size()},
                     {.libjpeg_only = true});
      RandomStream random({}, 0, index);
      image->read(choose_window(image->extent(), {}, random), pool);
    }
  };
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::future<void>> workers(threads);
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, decode);
  for (std::future<void>& worker : workers) worker.get();
  return static_cast<double>(count) /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace
}  // namespace headrace

int main(int argc, char** argv) try {
  if (argc != 4) throw headrace::Error("usage: headrace-decode-floor PHOTOS THREADS SAMPLES");
  fmt::print("{}\n",
             headrace::samples_per_second(argv[1], std::stoi(argv[2]), std::stoll(argv[3])));
  return 0;
} catch (const std::exception& error) {
  headrace::log_error(error.what());
  return 1;
}
