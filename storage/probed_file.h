#pragma once

#include <memory>

#include "storage/storage.h"

// The two kinds of File that Storage::open gives.
namespace headrace {

std::unique_ptr<const File> open_local_file(const StoredObject& object, const FileAccess& access);

// `request` names the object and no range. `cache` may be null; it and `http` must outlive the
// file.
std::unique_ptr<const File> open_remote_file(const StoredObject& object, HttpRequest request,
                                             HttpClient& http, DiskCache* cache);

}  // namespace headrace
