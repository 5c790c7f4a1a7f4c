#pragma once

// All that a plugin needs. See docs/plugins.md.

#include "core/hash.h"
#include "core/version.h"
#include "operators/registry.h"
#include "operators/schema_parts.h"

// Starts the function that adds a plugin's operators to the Registry named `registry`.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a parameter's name.
#define HEADRACE_PLUGIN(registry)                                                   \
  extern "C" [[gnu::visibility("default")]] const char* headrace_plugin_version() { \
    return ::headrace::kVersion;                                                    \
  }                                                                                 \
  extern "C" [[gnu::visibility("default")]] void headrace_plugin_add(::headrace::Registry& registry)
// NOLINTEND(bugprone-macro-parentheses)
