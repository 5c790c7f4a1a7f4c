#include "operators/readers/shards/tar_samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "core/file.h"
#include "core/system/text.h"
#include "storage/location.h"

namespace headrace {
namespace {

// WebDataset keeps a shard's own metadata under names such as `__meta__`.
bool is_metadata(std::string_view path) {
  while (path.starts_with("./")) path.remove_prefix(2);
  const std::string_view top = path.substr(0, path.find('/'));
  return top.size() >= 4 && top.starts_with("__") && top.ends_with("__");
}

bool has_hidden_part(std::string_view path) {
  return std::ranges::any_of(split(path, '/'), [](const std::string& part) {
    return part != "." && part != ".." && is_hidden(part);
  });
}

// The folder that all members lie in. It was named to the archiver, so it hides nothing.
std::string_view shared_folder(const std::vector<ShardIndex::Member>& members) {
  std::string_view shared = members.empty() ? std::string_view() : members.front().name;
  for (const ShardIndex::Member& member : members)
    shared = shared.substr(0, std::ranges::mismatch(shared, member.name).in1 - shared.begin());
  return folder_of(shared);
}

// Samples as WebDataset finds them: each is a run of neighbours with one key.
std::vector<TarSample> find_runs(const std::vector<ShardIndex::Member>& members,
                                 const std::string& shard, LeftOut& left_out,
                                 const Cancellation& cancellation) {
  const std::size_t shared_length = shared_folder(members).size();
  std::vector<TarSample> runs;
  for (const ShardIndex::Member& member : members) {
    cancellation.check();
    const std::string& path = member.name;
    const auto leave_out = [&](const char* reason) {
      if (is_clutter(path)) return left_out.add_expected();
      left_out.add(reason, fmt::format("{}:{}", shard, path));
    };
    const std::size_t dot = path.find('.', folder_of(path).size());
    if (is_metadata(path)) {
      left_out.add_expected();
    } else if (has_hidden_part(std::string_view(path).substr(shared_length))) {
      leave_out("hidden member(s)");
    } else if (dot == std::string::npos) {
      leave_out("member(s) without an extension");
    } else if (member.offset == 0) {
      leave_out("link(s), whose contents `tar --dereference` would have packed");
    } else {
      if (runs.empty() || path.compare(0, dot, runs.back().key) != 0)
        runs.push_back({path.substr(0, dot)});
      if (runs.back()
              .fields.insert({lowercase(path.substr(dot + 1)), {member.offset, member.size}})
              .second)
        continue;
      throw FileError(shard,
                      fmt::format("holds {} a second time, at byte {}", path, member.offset));
    }
  }
  return runs;
}

}  // namespace

// A run joins the last sample with its key, as in a tar that was packed in no order. But if the two
// share a field, the key is being used again, as in shards that were joined.
std::vector<TarSample> group_members(const std::vector<ShardIndex::Member>& members,
                                     const std::string& shard, LeftOut& left_out,
                                     const Cancellation& cancellation) {
  std::vector<TarSample> samples;
  std::unordered_map<std::string, std::size_t> latest;
  for (TarSample& run : find_runs(members, shard, left_out, cancellation)) {
    cancellation.check();
    const auto [place, is_new] = latest.emplace(run.key, samples.size());
    const auto is_taken = [&, index = place->second](const auto& field) {
      return samples[index].fields.contains(field.first);
    };
    if (is_new || std::ranges::any_of(run.fields, is_taken)) {
      place->second = samples.size();
      samples.push_back(std::move(run));
    } else {
      samples[place->second].fields.merge(run.fields);
    }
  }
  return samples;
}

}  // namespace headrace
