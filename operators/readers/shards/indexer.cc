#include "operators/readers/shards/indexer.h"

#include <fmt/format.h>

#include "core/file.h"
#include "core/system/secrets.h"

namespace headrace {

std::string settings_of(const BoundNode& node, const std::vector<std::string>& arguments) {
  std::string settings = node.vertex.op;
  for (const std::string& name : arguments)
    settings += fmt::format(" {}={}", name, to_string(node.value(name)));
  return settings;
}

const std::vector<std::string>& sidecar_extensions() {
  static const std::vector<std::string> extensions = {
      ".idx", ".index", ".tfindex", ".tfidx", ".json", ".yaml", ".yml",    ".txt",  ".pbtxt",
      ".md",  ".csv",   ".parquet", ".crc",   ".md5",  ".sha1", ".sha256", ".lock", ".log"};
  return extensions;
}

std::optional<std::string> read_if_there(const Storage& storage, const std::string& location,
                                         std::int64_t limit_bytes) {
  try {
    // On the Hub, a listing tells it without using up a request.
    if (is_on_hub(location)) storage.probe(location);
    return storage.read_whole(location, limit_bytes);
  } catch (const FileError&) {
    return std::nullopt;
  } catch (const AccessRefused&) {
    return std::nullopt;
  }
}

ByteSource source_of(std::shared_ptr<const File> file, const std::string& location,
                     Cancellation cancellation) {
  // A local scan reads little more than the headers, while a request to a server costs as much as
  // megabytes do.
  const std::int64_t block_bytes = file->is_remote() ? 8 << 20 : 4096;
  const std::int64_t size = file->size_bytes();
  const auto read = [cancellation, file = std::move(file)](std::int64_t offset,
                                                           std::span<std::byte> into) {
    cancellation.check();
    file->read_at(offset, into);
  };
  return {without_secrets(location), size, block_bytes, read, cancellation};
}

}  // namespace headrace
