#include <fmt/format.h>

#include <algorithm>

#include "core/hash.h"
#include "formats/records/recordio.h"
#include "operators/families.h"
#include "operators/readers/listing/left_out.h"
#include "operators/readers/reader.h"

namespace headrace {
namespace {

// A header with two labels, and no data. InsightFace keeps the ranges of its classes in such.
constexpr std::int64_t kBareRecordBytes = 40;

class MxnetReader final : public Reader {
 public:
  MxnetReader(const BoundNode& node, const Resources& resources) : Reader(node, resources) {
    for (const std::string& path : node.list<std::string>("path"))
      files_.push_back(storage().probe(storage().locate(path)));
    std::vector<std::string> indexes = node.list<std::string>("index_path");
    for (std::size_t file = 0; !node.has("index_path") && file < files_.size(); ++file)
      indexes.push_back(files_[file].location.substr(0, files_[file].location.rfind('.')) + ".idx");
    LeftOut left_out;
    for (std::size_t file = 0; file < indexes.size(); ++file)
      add_records(storage().locate(indexes[file]), file,
                  indexes.size() == 1 ? files_.size() : file + 1, left_out);
    Hasher hasher;
    for (const Place& place : places_) hasher.add_number(place.size);
    Contents contents;
    contents.count = std::ssize(places_);
    contents.fingerprint = hasher.hex();
    contents.has_urls = std::ranges::any_of(files_, is_url, &StoredObject::location);
    contents.ignored_entries = left_out.report(node.vertex.describe());
    announce(std::move(contents));
  }

 private:
  struct Place {
    std::size_t file;
    std::int64_t offset;
    std::int64_t size;
  };

  // The index counts through the files from `file` to `end`, as if they were one.
  void add_records(const std::string& index, std::size_t file, std::size_t end, LeftOut& left_out) {
    const std::vector<std::int64_t> offsets =
        parse_recordio_index(read_listing(storage(), index, limits::kFileListBytes), index);
    std::int64_t base = 0;
    for (std::size_t number = 0; number < offsets.size(); ++number) {
      while (file < end && offsets[number] - base >= files_[file].size_bytes)
        base += files_[file++].size_bytes;
      if (file == end)
        throw FileError(index, fmt::format("the offset {} lies past the end of {}", offsets[number],
                                           files_[end - 1].location));
      const std::int64_t next = number + 1 < offsets.size() ? offsets[number + 1] : INT64_MAX;
      const Place place{file, offsets[number] - base,
                        std::min(next, base + files_[file].size_bytes) - offsets[number]};
      if (place.size > kBareRecordBytes) {
        places_.push_back(place);
      } else {
        left_out.add("record(s) without data", name_of_place(place));
      }
    }
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    const auto [file, offset, size] = places_[record];
    if (size > node().integer("max_file_bytes"))
      throw SampleError(fmt::format("it has {} bytes, over max_file_bytes", size));
    reads.add_parts(storage().open(files_[file]), {{offset, size}});
  }

  void deliver(std::int64_t /*record*/, const RecordReads& reads,
               SampleContext& sample) const override {
    const RecordIoRecord parsed = RecordIoRecord::parse(reads[0].chars());
    sample.set_output(0, parsed.data);
    sample.set_output<float>(1, {std::ssize(parsed.labels)}, parsed.labels);
  }

  std::string name_of_place(const Place& place) const {
    return fmt::format("{}, the record at byte {}", files_[place.file].location, place.offset);
  }
  std::string record_name(std::int64_t record) const override {
    return name_of_place(places_[record]);
  }

  std::vector<StoredObject> files_;
  std::vector<Place> places_;
};

}  // namespace

void add_mxnet_reader(Registry& registry) {
  registry.add<MxnetReader>(reader_schema({
      .name = "readers.mxnet",
      .doc = "Reads the data and the float32 labels of MXNet's RecordIO files. Records that hold "
             "no data are left out, and counted.",
      .tolerance = "DALI, exactly",
      .outputs = {"data", "label"},
      .arguments =
          {arg::texts("path", "The `.rec` files.").required().location(),
           arg::texts(
               "index_path",
               "An index for each, or one for all. By default each has its `.idx` beside it.")
               .location()},
      .infer =
          [](const BoundNode& node) {
            const std::int64_t indexes = node.length_of("index_path");
            if (node.length_of("path") == 0) throw GraphError("argument 'path' is empty");
            if (indexes > 1 && indexes != node.length_of("path"))
              throw GraphError("needs one 'index_path', or one for each 'path'");
            return std::vector<TensorSpec>{{DType::uint8, {kVaries}}, {DType::float32, {kVaries}}};
          },
  }));
}

}  // namespace headrace
