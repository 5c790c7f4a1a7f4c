#pragma once

#include <filesystem>

namespace headrace {

// Removes the drafts of `path` that killed processes have left. A DraftFile that is still open, in
// any process, stays. It never fails, since a draft that stays does no harm.
void remove_stale_drafts(const std::filesystem::path& path);

}  // namespace headrace
