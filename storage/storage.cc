#include "storage/storage.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/file.h"
#include "core/system/environment.h"
#include "storage/remote/cached_bytes.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<DiskCache> open_cache() {
  const std::int64_t mib = environment_count("HEADRACE_CACHE_MIB", 0, INT32_MAX);
  return mib == 0 ? nullptr : std::make_unique<DiskCache>(cache_folder() / "objects", mib << 20);
}

void copy_text(std::string_view from, std::span<std::byte> to) {
  from.copy(reinterpret_cast<char*>(to.data()), from.size());
}

void check_not_cancelled(const std::atomic<bool>* cancelled, const std::string& location) {
  if (cancelled != nullptr && *cancelled) throw Error(location + ": cancelled");
}

// A broken link counts as a file, so that reading it reports the cause. Any other failure could
// hide a folder, and with it a class.
bool leads_to_folder(const fs::directory_entry& entry) {
  std::error_code error;
  const bool is_folder = entry.is_directory(error);
  const bool is_broken = error == std::errc::no_such_file_or_directory ||
                         error == std::errc::not_a_directory ||
                         error == std::errc::too_many_symbolic_link_levels;
  if (error && !is_broken) fail_on_file(entry.path(), "follow the link", error.value());
  return is_folder;
}

std::vector<FolderEntry> list_local(const fs::path& folder, const std::atomic<bool>* cancelled) {
  std::vector<FolderEntry> entries;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      check_not_cancelled(cancelled, folder.native());
      entries.push_back({entry.path().filename(), leads_to_folder(entry)});
    }
  } catch (const fs::filesystem_error& error) {
    fail_on_file(folder, "list the folder", error.code().value());
  }
  return entries;
}

}  // namespace

Storage::Storage(FileAccess access, const std::atomic<bool>* cancelled)
    : access_(std::move(access)),
      cancelled_(cancelled),
      http_(access_, cancelled),
      cache_(open_cache()) {}

std::string Storage::locate(const std::string& location) const {
  if (is_url(location)) return location;
  const std::size_t scheme_end = location.find("://");
  if (scheme_end != std::string::npos && location.find('/') > scheme_end) {
    throw FileError(location,
                    "is neither a path nor a URL that starts with s3://, http:// or https://");
  }
  return access_.locate(location);
}

HttpRequest Storage::request_for(const std::string& location) const {
  access_.check_url(location);
  if (is_s3(location)) return s3_.request_for(location);
  return {location, escape_url(location, "!#$%&'()*+,/:;=?@[]")};
}

StoredObject Storage::probe(const std::string& location, std::string& head) const {
  if (is_url(location)) {
    HttpRequest request = request_for(location);
    request.length = kHeadBytes;
    HttpResponse response = http_.get(request);
    head = std::move(response.body);
    return {location, response.object_bytes, response.version};
  }
  const InputFile file(location, INT64_MAX, access_);
  head.resize(std::min(kHeadBytes, file.size_bytes()));
  file.read(0, std::as_writable_bytes(std::span(head)));
  return {location, file.size_bytes(), file.version()};
}

std::int64_t Storage::size_of(const std::string& location) const {
  if (!is_url(location)) return InputFile(location, INT64_MAX, access_).size_bytes();
  // Not by HEAD, which a URL that was signed for GET does not allow.
  HttpRequest request = request_for(location);
  request.length = 1;
  request.wants_size_only = true;
  return http_.get(request).object_bytes;
}

std::vector<FolderEntry> Storage::list(const std::string& folder) const {
  std::vector<FolderEntry> entries;
  if (is_s3(folder)) {
    entries = s3_.list(folder, http_);
  } else if (is_url(folder)) {
    throw FileError(folder, "HTTP cannot list a folder; name the files in a list or with braces");
  } else {
    access_.check_read(folder.empty() ? "." : folder);
    entries = list_local(folder.empty() ? "." : folder, cancelled_);
  }
  std::ranges::sort(entries);
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  return entries;
}

// Without a known version the server is still asked, but sends no bytes.
HttpResponse Storage::get_through_cache(HttpRequest request,
                                        const std::string& known_version) const {
  const std::string key =
      fmt::format("{} {} {}", request.offset, request.length.value_or(-1), request.url);
  std::optional<CachedBytes> cached = CachedBytes::parse(cache_->find(key).value_or(""));
  if (cached && !request.length && std::ssize(cached->bytes) > request.limit_bytes) cached.reset();
  if (cached && cached->version == known_version)
    return {.body = std::move(cached->bytes), .version = known_version};
  if (cached) request.unless_version = cached->version;
  HttpResponse response = http_.get(request);
  if (response.is_unchanged) return {.body = std::move(cached->bytes), .version = cached->version};
  if (!response.version.empty() && std::ssize(response.body) <= CachedBytes::kLargestBytes)
    cache_->store(key, CachedBytes{response.version, response.body}.serialize());
  return response;
}

std::string Storage::fetch_into(HttpRequest request, const Allocate& allocate, bool may_cache,
                                const std::string& known_version) const {
  if (!cache_ || !may_cache) {
    request.allocate = allocate;
    return http_.get(std::move(request)).version;
  }
  const HttpResponse response = get_through_cache(std::move(request), known_version);
  copy_text(response.body, allocate(std::ssize(response.body)));
  return response.version;
}

void Storage::read_whole(const std::string& location, std::int64_t limit_bytes,
                         const Allocate& allocate) const {
  if (!is_url(location)) {
    const InputFile file(location, limit_bytes, access_);
    return file.read(0, allocate(file.size_bytes()));
  }
  HttpRequest request = request_for(location);
  request.limit_bytes = limit_bytes;
  fetch_into(std::move(request), allocate, true, "");
}

std::string Storage::read_whole(const std::string& location, std::int64_t limit_bytes) const {
  std::string contents;
  read_whole(location, limit_bytes, [&](std::int64_t bytes) {
    contents.resize(bytes);
    return std::as_writable_bytes(std::span(contents));
  });
  return contents;
}

void Storage::read(const StoredObject& object, std::int64_t offset,
                   std::span<std::byte> destination) const {
  read_range(object, offset, destination, true);
}

void Storage::read_once(const StoredObject& object, std::int64_t offset,
                        std::span<std::byte> destination) const {
  read_range(object, offset, destination, false);
}

void Storage::read_range(const StoredObject& object, std::int64_t offset,
                         std::span<std::byte> destination, bool may_cache) const {
  if (destination.empty()) return;
  check_not_cancelled(cancelled_, object.location);
  const auto expect_unchanged = [&](bool is_unchanged) {
    if (!is_unchanged) throw Error(object.location + ": has changed since the job started");
  };
  try {
    if (!is_url(object.location)) {
      const InputFile file(object.location, INT64_MAX, access_);
      expect_unchanged(file.version() == object.version);
      return file.read(offset, destination);
    }
    HttpRequest request = request_for(object.location);
    request.offset = offset;
    request.length = std::ssize(destination);
    const auto allocate = [&](std::int64_t bytes) {
      expect_unchanged(bytes == std::ssize(destination));
      return destination;
    };
    expect_unchanged(fetch_into(std::move(request), allocate, may_cache, object.version) ==
                     object.version);
  } catch (const UnreadableFile& error) {
    throw MachineError(error.what());  // It was there at the start, so a mount may be lost.
  } catch (const FileError& error) {
    throw Error(error.what());  // No one sample is to blame.
  }
}

}  // namespace headrace
