#include "tests/gpu/gpu_support.h"
#include "tests/support/test_cluster.h"

namespace headrace::test {
namespace {

// With an EXIF block that asks for a quarter turn.
std::string turned_jpeg(const Tensor& image) {
  using namespace std::string_view_literals;
  constexpr auto kExif =
      "\xff\xe1\0\x22"
      "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"sv;
  return encode_jpeg(image).insert(2, kExif);
}

TEST(Annotations, AMaskTurnsWithItsPhotoOnEveryDevice) {
  const TemporaryFolder folder;
  const Tensor image = synthetic_image(0, 96, 64, 1);
  folder.write("photos/a.jpg", turned_jpeg(image));
  folder.write("masks/a.jpg", encode_jpeg(image));
  const auto graph = [&](const char* device) {
    return parse(R"(params: {data: null, device: null}
ops:
  files: {op: readers.paired, file_roots: ["${data}/photos", "${data}/masks"]}
  photo: {op: decoders.image, inputs: [files.image], output_type: gray, device: "${device}"}
  mask: {op: decoders.image, inputs: [files.mask], output_type: indices, device: "${device}"}
  pair: {op: random_resized_crop, inputs: [[mask, photo]], size: 20, interp_type: nearest}
outputs: {mask: pair.0, photo: pair.1})",
                 {{"data", folder.path().string()}, {"device", device}});
  };
  TestCluster cluster;
  cluster.add({.data_roots = {folder.path()}});
  const RunOptions options = on(std::make_shared<SimulatedGpu>(SimulatedGpu::Options()), {});
  for (const char* device : {"cpu", "gpu"}) {
    for (const RunOptions& where : {options, cluster.with_nodes(options)}) {
      Pipeline pipeline(graph(device), where);
      const StepResult step = drain_to_host(pipeline).at(0);
      EXPECT_EQ(numbers_of(step["mask"][0]), numbers_of(step["photo"][0])) << device;
    }
  }
}

Dataset coco_dataset(const std::string& polygon, const std::string& photo, bool is_cancelled) {
  const TemporaryFolder folder;
  folder.write("a.jpg", photo);
  folder.write("c.json", R"({"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 2, 2], "segmentation": [)" +
                             polygon + "]}]}");
  const Registry registry = Registry::builtin();
  const Plan plan = make_plan(parse(R"(params: {data: null}
ops: {in: {op: readers.coco, file_root: "${data}", annotations_file: "${data}/c.json"}}
outputs: {boxes: in.boxes})",
                                    {{"data", folder.path().string()}}),
                              registry.schemas());
  const std::atomic<bool> cancelled = is_cancelled;
  Resources resources;
  resources.cancelled = &cancelled;
  resources.proves_contents = true;
  return registry.create(plan.vertices[0], resources)->as_source()->dataset();
}

TEST(Annotations, CocoProvesMoreThanItsFingerprintHolds) {
  const Dataset original = coco_dataset("[0, 0, 2, 0, 2, 2]", "photo", false);
  EXPECT_EQ(coco_dataset("[0, 0, 2, 0, 2, 2]", "photo", false).content_proof,
            original.content_proof);
  for (const Dataset& other : {coco_dataset("[0, 0, 0, 2, 2, 2]", "photo", false),
                               coco_dataset("[0, 0, 2, 0, 2, 2]", "larger photo", false)}) {
    EXPECT_NE(other.content_proof, original.content_proof);
    EXPECT_EQ(other.fingerprints, original.fingerprints);
  }
}

TEST(Annotations, CocoStopsListingWhenCancelled) {
  EXPECT_THAT(error_of<Error>([] { coco_dataset("", "photo", true); }), HasSubstr("cancelled"));
}

}  // namespace
}  // namespace headrace::test
