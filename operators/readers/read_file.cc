// Reads files whose names are data, and so are not known before the job runs.

#include "core/file.h"
#include "operators/families.h"
#include "operators/job_services.h"
#include "operators/readers/record_reads.h"

namespace headrace {
namespace {

class ReadFile final : public Operator {
 public:
  ReadFile(const BoundNode& node, const Resources& resources)
      : storage_(storage_of(resources)), max_file_bytes_(node.integer("max_file_bytes")) {}

  void run(SampleContext& sample) const override {
    const std::string path(sample.input(0).chars());
    if (path.find('\0') != std::string::npos) throw SampleError("its path has a zero byte");
    sample.set_origin(path);
    try {
      RecordReads reads(sample, storage_, max_file_bytes_);
      reads.add_file(storage_.locate(path), 0);
      reads.read_now();
    } catch (const UnreadableFile& error) {
      throw UnreadableSample(error.reason());
    } catch (const FileError& error) {
      throw SampleError(error.reason());
    }
  }

 private:
  Storage storage_;
  std::int64_t max_file_bytes_;
};

}  // namespace

void add_read_file_operator(Registry& registry) {
  registry.add<ReadFile>({
      .name = "read_file",
      .doc = "Gives the bytes of the file whose path or URL is its input.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {arg::integer("max_file_bytes", "A larger file is a bad sample.",
                                 limits::kSampleFileBytes)
                        .within(1, limits::kTensorBytes)},
      .role = Role::reader,
      .infer =
          [](const BoundNode& node) {
            const TensorSpec& path = node.inputs[0];
            expect_input(node, 0, path.dtype == DType::uint8 && path.shape.rank() == 1,
                         "a path as text, uint8[?]");
            return std::vector<TensorSpec>{{DType::uint8, {kVaries}}};
          },
  });
}

}  // namespace headrace
