#pragma once

#include <ctime>
#include <string>
#include <string_view>
#include <vector>

#include "operators/storage/http.h"

namespace headrace {

// The header lines that sign a GET from S3, by Signature Version 4. `url` has a path, is escaped
// as `escape_url` does it, and has its parameters sorted.
//
// libcurl can sign too, but derives the day's key anew each time, for a quarter of a request's
// cost.
std::vector<std::string> sign_s3_get(const AwsCredentials& credentials, std::string_view url,
                                     std::time_t now);

}  // namespace headrace
