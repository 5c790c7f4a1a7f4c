#include "storage/storage.h"

#include <algorithm>

#include "core/file.h"
#include "storage/probed_file.h"
#include "storage/remote/download.h"
#include "storage/remote/remotes.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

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

Storage::Storage(FileAccess access, const std::atomic<bool>* cancelled,
                 std::shared_ptr<DiskCache> cache, std::shared_ptr<Remotes> remotes)
    : access_(std::move(access)),
      cancelled_(cancelled),
      remotes_(remotes ? std::move(remotes) : std::make_shared<Remotes>()),
      http_(access_, cancelled, remotes_->routes),
      cache_(cache ? std::move(cache) : std::make_shared<DiskCache>(CacheOptions())) {}

std::string Storage::locate(const std::string& location) const {
  if (is_url(location)) return location;
  const std::size_t scheme_end = location.find("://");
  if (scheme_end != std::string::npos && location.find('/') > scheme_end) {
    throw FileError(
        location,
        "is neither a path nor a URL that starts with s3://, gs://, hf://, http:// or https://");
  }
  return access_.locate(location);
}

std::string Storage::identity_of(const std::string& location) const {
  if (is_on_hub(location)) return remotes_->hub.identity_of(location);
  return is_url(location) ? without_signature(request_for(location).url)
                          : fs::absolute(location).string();
}

std::string Storage::pinned(const std::string& location) const {
  return is_on_hub(location) ? remotes_->hub.pinned(location, http_) : location;
}

BucketService& Storage::buckets_of(const std::string& location) const {
  if (location.starts_with("gs:")) return remotes_->google;
  return remotes_->s3;
}

HttpRequest Storage::request_for(const std::string& location) const {
  access_.check_url(location);
  if (is_in_bucket(location)) return buckets_of(location).request_for(location);
  if (is_on_hub(location)) return remotes_->hub.request_for(location, http_);
  return {location, escape_url(location, "!#$%&'()*+,/:;=?@[]")};
}

StoredObject Storage::probe(const std::string& location, std::string& head) const {
  if (is_url(location)) {
    HttpRequest request = request_for(location);
    request.length = kHeadBytes;
    if (is_on_hub(location)) request.fixed_version = probe(location).version;
    HttpResponse response = http_.get(request);
    head = std::move(response.body);
    return {location, response.object_bytes, response.version};
  }
  const InputFile file = access_.open(location, INT64_MAX);
  head.resize(std::min(kHeadBytes, file.size_bytes()));
  file.read(0, std::as_writable_bytes(std::span(head)));
  return {location, file.size_bytes(), file.version()};
}

StoredObject Storage::probe(const std::string& location) const {
  if (is_on_hub(location)) {
    access_.check_url(location);
    const FolderEntry& entry = remotes_->hub.entry_of(location, http_);
    return {location, entry.size_bytes, entry.version};
  }
  std::string head;
  if (is_url(location)) return probe(location, head);
  const InputFile file = access_.open(location, INT64_MAX);
  return {location, file.size_bytes(), file.version()};
}

std::int64_t Storage::size_of(const std::string& location) const {
  if (!is_url(location) || is_on_hub(location)) return probe(location).size_bytes;
  // Not by HEAD, which a URL that was signed for GET does not allow.
  HttpRequest request = request_for(location);
  request.length = 1;
  request.wants_size_only = true;
  return http_.get(request).object_bytes;
}

std::vector<FolderEntry> Storage::list(const std::string& folder,
                                       const std::vector<std::string>& cuts) const {
  std::vector<FolderEntry> entries;
  if (is_in_bucket(folder)) {
    entries = buckets_of(folder).list(folder, cuts, http_);
  } else if (is_on_hub(folder)) {
    access_.check_url(folder);
    entries = remotes_->hub.list(folder, http_);
  } else if (has_shared_signature(folder)) {
    entries = list_container(folder, http_);
  } else if (is_url(folder)) {
    throw FileError(folder, "HTTP cannot list a folder; name the files in a list or with braces");
  } else {
    access_.check_read(folder.empty() ? "." : folder);
    entries = list_local(folder.empty() ? "." : folder, cancelled_);
  }
  if (!std::ranges::is_sorted(entries)) std::ranges::sort(entries);
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  return entries;
}

DiskCache* Storage::cache_for_fetches() const {
  return cache_->keeps(Shelf::fetched_bytes) ? cache_.get() : nullptr;
}

std::unique_ptr<const File> Storage::open(const StoredObject& object, Reuse reuse) const {
  check_not_cancelled(cancelled_, object.location);
  if (!is_url(object.location)) return open_local_file(object, access_);
  HttpRequest request = request_for(object.location);
  if (is_on_hub(object.location)) request.fixed_version = object.version;
  return open_remote_file(object, std::move(request), http_,
                          reuse == Reuse::likely ? cache_for_fetches() : nullptr);
}

FinishRead Storage::start_read_whole(const std::string& location, std::int64_t limit_bytes,
                                     AllocateBytes allocate, const ReadReady& ready) const {
  if (!is_url(location)) {
    FinishRead finish = [this, location, limit_bytes, allocate = std::move(allocate)] {
      const InputFile file = access_.open(location, limit_bytes);
      file.read(0, allocate(file.size_bytes()));
    };
    ready();
    return finish;
  }
  HttpRequest request = request_for(location);
  request.limit_bytes = limit_bytes;
  request.place = [allocate = std::move(allocate)](std::int64_t bytes) {
    return std::vector<FileRange>{{0, allocate(bytes)}};
  };
  return start_download(std::move(request), "", http_, cache_for_fetches(), ready);
}

std::string Storage::read_whole(const std::string& location, std::int64_t limit_bytes) const {
  std::string contents;
  const auto allocate = [&](std::int64_t bytes) {
    contents.resize(bytes);
    return std::as_writable_bytes(std::span(contents));
  };
  start_read_whole(location, limit_bytes, allocate, [] {})();
  return contents;
}

FinishRead Storage::start_read_part(const std::string& location, FileRange range,
                                    const ReadReady& ready) const {
  if (!is_url(location)) {
    ready();
    return [=, this] { access_.open(location, INT64_MAX).read(range.offset, range.destination); };
  }
  HttpRequest request = request_for(location);
  request.offset = range.offset;
  request.length = std::ssize(range.destination);
  request.place = [location, range](std::int64_t bytes) {
    if (bytes != std::ssize(range.destination)) throw FileError(location, "is cut short");
    return std::vector<FileRange>{{0, range.destination}};
  };
  return start_download(std::move(request), "", http_, nullptr, ready);
}

void Storage::write(const std::string& location, std::string_view contents) const {
  if (access_.is_restricted() || is_on_hub(location))
    throw FileError(location, "cannot be written");
  if (!is_url(location)) {
    access_.output_folder(std::string(folder_of(location)) + ".");
    return write_file_atomically(location, contents);
  }
  HttpRequest request = request_for(location);
  request.upload = contents;
  http_.get(std::move(request));
}

}  // namespace headrace
