#pragma once

#include "storage/remote/buckets.h"
#include "storage/remote/hub.h"
#include "storage/remote/routes.h"

namespace headrace {

// What all readers of one job share about servers: credentials, commits, regions and redirects.
struct Remotes {
  S3Service s3;
  GoogleService google;
  HubService hub;
  Routes routes;
};

}  // namespace headrace
