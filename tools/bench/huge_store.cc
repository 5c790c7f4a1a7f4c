// An S3 store on loopback whose folder s3://data/set has any number of shards, and whose
// s3://data/index has their index. All shards are one tar, so all tables are the one that
// `headrace index` has made of it. Only the catalog is made here. So that no two samples are the
// same, it puts the shard's number in place of the mark that follows each image. It prints its
// port.
//
// usage: headrace-huge-store TAR TABLE SUMMARY SHARDS DELAY_MS

#include <fmt/format.h>
#include <httplib.h>

#include <chrono>
#include <thread>

#include "core/file.h"
#include "core/hash.h"
#include "core/system/text.h"
#include "formats/records/record_table.h"

namespace headrace {
namespace {

constexpr const char* kTag = "\"0123456789abcdef0123456789abcdef\"";
constexpr std::string_view kMark = "the shard";
constexpr std::int64_t kKeysPerPage = 1000;
constexpr std::int64_t kKeysPerCut = 950;

std::string key_of(std::int64_t shard) { return fmt::format("set/{:05}.tar", shard); }

std::string catalog_of(ShardSummary summary, std::int64_t count) {
  Catalog catalog;
  summary.version = kTag;
  for (std::int64_t shard = 0; shard < count; ++shard) {
    summary.identity = hash64("s3://data/" + key_of(shard));
    catalog.shards.push_back(summary);
    if (shard > 0 && shard % kKeysPerCut == 0)
      catalog.listing_cuts.push_back("s3://data/" + key_of(shard));
  }
  return catalog.serialize();
}

std::string listing_of(const httplib::Request& request, std::int64_t count, std::size_t bytes) {
  const char* bound =
      request.has_param("continuation-token") ? "continuation-token" : "start-after";
  const std::string after = request.get_param_value(bound);
  const std::int64_t first =
      after.empty() ? 0 : parse_number<std::int64_t>(after.substr(4, 5)).value() + 1;
  const std::int64_t end = std::min(count, first + kKeysPerPage);
  std::string page = "<ListBucketResult>";
  for (std::int64_t shard = first; shard < end; ++shard) {
    page += fmt::format(
        "<Contents><Key>{}</Key><LastModified>2020-01-01T00:00:00.000Z</LastModified><ETag>{}</"
        "ETag>"
        "<Size>{}</Size><StorageClass>STANDARD</StorageClass></Contents>",
        key_of(shard), kTag, bytes);
  }
  return page + fmt::format(
                    "<IsTruncated>{}</IsTruncated><NextContinuationToken>{}"
                    "</NextContinuationToken></ListBucketResult>",
                    end < count, key_of(end - 1));
}

void serve(const std::vector<std::string>& words) {
  const std::string tar = read_file(words.at(1), INT64_MAX);
  const std::string table = read_file(words.at(2), INT64_MAX);
  const ShardSummary summary =
      Catalog::parse(read_file(words.at(3), INT64_MAX)).value().shards.at(0);
  const std::int64_t count = parse_number<std::int64_t>(words.at(4)).value();
  const std::chrono::milliseconds delay(parse_number<int>(words.at(5)).value());
  httplib::Server server;
  server.new_task_queue = [] { return new httplib::ThreadPool(600); };
  server.set_keep_alive_max_count(100).set_tcp_nodelay(true);
  int socket = -1;
  server.set_socket_options([&](int made) { socket = made; });
  const int port = server.bind_to_any_port("127.0.0.1");
  listen(socket, SOMAXCONN);  // httplib lets only five connections wait.
  const std::string catalog = catalog_of(summary, count);
  const std::map<std::string, const std::string*> by_extension = {
      {".tar", &tar}, {".table", &table}, {".catalog", &catalog}};
  server.Get(".*", [&](const httplib::Request& request, httplib::Response& response) {
    std::this_thread::sleep_for(delay);
    if (request.has_param("list-type"))
      return response.set_content(listing_of(request, count, tar.size()), "binary/octet-stream");
    const auto found = by_extension.find(std::filesystem::path(request.path).extension());
    if (found == by_extension.end()) {
      response.status = 404;
      return;
    }
    response.set_header("ETag", kTag);
    response.set_content_provider(
        found->second->size(), "binary/octet-stream",
        [bytes = found->second, path = request.path](std::size_t offset, std::size_t size,
                                                     httplib::DataSink& sink) {
          std::string part = bytes->substr(offset, size);
          if (const std::size_t mark = part.rfind(kMark);
              mark != std::string::npos && path.ends_with(".tar"))
            part.replace(mark, kMark.size(), path.substr(path.size() - kMark.size()));
          return sink.write(part.data(), size);
        });
  });
  fmt::print("{}\n", port);
  std::fflush(stdout);
  server.listen_after_bind();
}

}  // namespace
}  // namespace headrace

int main(int argc, char** argv) try {
  headrace::serve({argv, argv + argc});
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
