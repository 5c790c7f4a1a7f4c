#include "storage/remote/download.h"

#include <fmt/format.h>

#include <memory>
#include <utility>

#include "storage/location.h"
#include "storage/remote/cached_bytes.h"

namespace headrace {
namespace {

// Returns their version.
std::string deliver_bytes(const CachedBytes& fetched, const PlaceBytes& place) {
  scatter(fetched.bytes, 0, place(std::ssize(fetched.bytes)));
  return fetched.version;
}

}  // namespace

FinishDownload start_download(HttpRequest request, const std::string& known_version,
                              HttpClient& http, DiskCache* cache, const ReadReady& ready) {
  // Shared only because a std::function must be able to copy what it holds.
  const auto send = [&] {
    return std::make_shared<std::future<HttpResponse>>(http.start(std::move(request), ready));
  };
  if (cache == nullptr) return [answer = send()] { return answer->get().version; };

  const std::string name = cache_name(fmt::format(
      "{} {} {}", request.offset, request.length.value_or(-1), without_signature(request.url)));
  std::optional<CachedBytes> cached = cache->find<CachedBytes>(Shelf::fetched_bytes, name);
  // Release 0.1 kept whole files as they came, even if they had a Content-Encoding.
  if (cached && !request.length && cached->bytes.starts_with("\x1f\x8b")) cached.reset();
  if (cached && !request.length && std::ssize(cached->bytes) > request.limit_bytes) cached.reset();
  PlaceBytes place = std::exchange(request.place, nullptr);
  if (cached && cached->version == known_version) {
    FinishDownload finish = std::bind_front(deliver_bytes, std::move(*cached), std::move(place));
    ready();
    return finish;
  }
  if (cached) request.unless_version = cached->version;
  return [answer = send(), cache, name, cached = std::move(cached), place = std::move(place)] {
    HttpResponse response = answer->get();
    if (response.is_unchanged) return deliver_bytes(cached.value(), place);
    const CachedBytes fetched{std::move(response.version), std::move(response.body)};
    if (!fetched.version.empty() && std::ssize(fetched.bytes) <= CachedBytes::kLargestBytes)
      cache->store(Shelf::fetched_bytes, name, fetched);
    return deliver_bytes(fetched, place);
  };
}

}  // namespace headrace
