#pragma once

#include <string>
#include <vector>

#include "operators/readers/lerobot/features.h"
#include "operators/readers/shards/indexer.h"

namespace headrace::lerobot {

struct Episode {
  // Where it lies in the files of one camera, which each have their own.
  struct Footage {
    std::size_t shard = 0;
    double start_seconds = 0;
  };

  std::int64_t number = 0;
  std::int64_t first_index = 0;  // The `index` of its first row.
  std::int64_t length = 0;
  std::vector<Footage> footage{};  // By feature. Only those of videos are set.
};

// A dataset's metadata, and the indexer of its files. The files of rows come first among the
// shards, and then the videos.
//
// The table of a file of rows has a row for each of those: its `index`, its `episode_index`, and a
// text for each feature that `is_in_rows`. That is the value's bytes, or for an image an
// ImagePlace. The findings are the first `index`.
class Dataset final : public Indexer {
 public:
  enum class ImagePlace : std::uint8_t { here, slice };

  Dataset(const BoundNode& node, const Storage& storage);

  const Info& info() const { return info_; }
  const std::vector<Feature>& features() const { return features_; }
  // These three are known once `find` has been called.
  const std::vector<Episode>& episodes() const { return episodes_; }
  const std::vector<std::string>& tasks() const { return tasks_; }
  std::size_t row_file_count() const { return row_file_count_; }

  std::vector<std::string> paths(const BoundNode& /*node*/) const override { return {info_.root}; }
  std::vector<std::string> find(FolderListings& listings, const std::string& pattern,
                                LeftOut& left_out) override;
  std::string settings() const override;
  void index(ShardScan& scan) const override;

 private:
  void read_episodes(FolderListings& listings, std::vector<std::string>& shards);
  void read_tasks();

  const BoundNode& node_;
  const Storage& storage_;
  Info info_;
  std::vector<Feature> features_;
  std::vector<Episode> episodes_;  // Those that the reader is to give.
  std::vector<std::string> tasks_;
  std::size_t row_file_count_ = 0;
};

}  // namespace headrace::lerobot
