#pragma once

#include <functional>
#include <string>

#include "storage/cache/disk_cache.h"
#include "storage/file.h"
#include "storage/remote/http.h"

namespace headrace {

// Like a FinishRead, and it gives the version of the object that the bytes came from.
using FinishDownload = std::function<std::string()>;

// Fetches bytes to where `request.place` says, through `cache` unless that is null. Cached bytes of
// `known_version` cost no request. For others the server is still asked, but sends nothing if they
// are current.
FinishDownload start_download(HttpRequest request, const std::string& known_version,
                              HttpClient& http, DiskCache* cache, const ReadReady& ready);

}  // namespace headrace
