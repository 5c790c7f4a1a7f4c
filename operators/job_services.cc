#include "operators/job_services.h"

#include "operators/resources.h"
#include "storage/storage.h"

namespace headrace {

Storage storage_of(const Resources& resources) {
  if (!resources.services) return Storage(resources.files, resources.cancelled);
  const JobServices& services = *resources.services;
  return Storage(resources.files, resources.cancelled, services.cache, services.remotes);
}

}  // namespace headrace
