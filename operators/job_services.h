#pragma once

#include <functional>
#include <memory>

#include "graph/schema.h"
#include "operators/remote_part.h"

namespace headrace {

class CropIndexCache;
class DiskCache;
class Storage;
struct Remotes;
struct Resources;

// What the engine lends to the built-in operators of one job.
struct JobServices {
  std::shared_ptr<DiskCache> cache{};
  std::shared_ptr<CropIndexCache> crop_indexes{};  // May be null.
  // Registers a part on nodes. An operator may use `connect` and `schemas` only in its constructor,
  // since they refer to objects that may be gone afterwards.
  std::function<std::unique_ptr<RemotePart>(PartRequest)> connect{};
  const SchemaSet* schemas = nullptr;
  std::shared_ptr<Remotes> remotes{};  // May be null.
};

// An operator's way to files, within the job's limits and with its cache and credentials.
Storage storage_of(const Resources& resources);

}  // namespace headrace
