#pragma once

#include <string>
#include <string_view>

namespace headrace {

// `text` with the credentials of every URL in it starred out. Those are all that stands before an
// `@`, and the query, since any of its parts may be a signature:
//
//   https://me:word@host/a.jpg?sig=1: not found   becomes   https://***@host/a.jpg?***: not found
//
// A second pass changes nothing. Errors, logs and the names of samples all pass through it.
std::string without_secrets(std::string_view text);

}  // namespace headrace
