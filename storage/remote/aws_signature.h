#pragma once

#include <string_view>

#include "storage/remote/service.h"

namespace headrace {

// Adds the headers of AWS's Signature Version 4 for S3, from the attempt's credentials and region.
// Its URL must be escaped as `escape_url` does, with the query's parameters in order.
//
// libcurl can sign too, but from 8.14 on it refuses to while it leaves a path as it is, and up to
// 8.18 it signs a `+` in a query as a space.
void add_aws_signature(std::string_view method, std::string_view body, Attempt& attempt);

}  // namespace headrace
