#include "net/address.h"
#include "net/cluster_key.h"
#include "net/wire/frame.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

using net::FrameHeader;

net::Message through_the_wire(const net::Message& message) {
  std::string bytes;
  for (const Tensor& piece : net::encode(message)) bytes += piece.chars();
  FrameHeader header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  header.check();
  const Tensor words = bytes_of(bytes.substr(sizeof(header), header.message_bytes));
  return net::decode(words.bytes(), bytes_of(bytes.substr(sizeof(header) + header.message_bytes)));
}

TEST(Frame, CarriesRaggedEmptyAndMarkedSamples) {
  const auto gap =
      std::make_shared<const SampleGap>(SampleGap{SampleGap::Kind::bad_sample, "torn", true});
  const Batch ragged{{.dtype = DType::uint8, .shape = {kVaries}, .meaning = Meaning::mask},
                     {{bytes_of("abc"), std::make_shared<const std::string>("a\xff.jpg")},
                      {.gap = gap},
                      {bytes_of("")},
                      {bytes_of("de")}}};
  const Batch reals{{DType::float64}, {{Tensor::of<double>({}, std::vector{2.5})}}};
  const net::Message received =
      through_the_wire({7, net::Result{3, {{"ragged", ragged}, {"reals", reals}}}});

  EXPECT_EQ(received.request, 7);
  const std::vector<NamedBatch>& fetches = std::get<net::Result>(received.body).fetches;
  const Batch& batch = fetches.at(0).batch;
  EXPECT_EQ(batch[0].chars(), "abc");
  EXPECT_EQ(*batch.samples[0].origin, "a\xff.jpg");
  EXPECT_EQ(batch.samples[1].gap->message, "torn");
  EXPECT_EQ(batch.samples[1].gap->kind, SampleGap::Kind::bad_sample);
  EXPECT_TRUE(batch.samples[1].gap->is_unreadable);
  EXPECT_EQ(batch.spec.meaning, Meaning::mask);
  EXPECT_EQ(batch[2].chars(), "");
  EXPECT_EQ(batch[3].chars(), "de");
  EXPECT_EQ(fetches.at(1).batch[0].number(0), 2.5);
}

TEST(Frame, SendsABatchFromItsOwnMemory) {
  const Tensor all = Tensor::zeros(DType::uint8, {2, 1000});
  const net::Frame frame = net::encode(
      {1, net::Result{0, {{"x", {{DType::uint8, {1000}}, {{all.slice(0)}, {all.slice(1)}}}}}}});
  ASSERT_THAT(frame, SizeIs(2));
  EXPECT_EQ(frame[1].buffer().get(), all.buffer().get());
  EXPECT_EQ(frame[1].size_bytes(), 2000);
}

TEST(Frame, AHeaderIsCheckedBeforeAnythingIsAllocated) {
  const auto refusal = [](FrameHeader header) { return error_of<Error>([&] { header.check(); }); };
  EXPECT_THAT(refusal({.magic = 1}), HasSubstr("does not speak"));
  EXPECT_THAT(refusal({.version = 1}), HasSubstr("protocol version 1"));
  EXPECT_THAT(refusal({.message_bytes = 9}), HasSubstr("malformed"));
  EXPECT_THAT(refusal({.message_bytes = 1 << 30}), HasSubstr("over the limit"));
  EXPECT_THAT(refusal({.message_bytes = 8, .payload_bytes = UINT64_MAX}),
              HasSubstr("over the limit"));
}

TEST(NodeList, ReadsTheSameHoweverItWasSaved) {
  const TemporaryFolder folder;
  for (const char* contents :
       {"a:1\nb\n[::1]:3\n", "\xEF\xBB\xBF# pool\r\n a:1\r\n\r\nb # x\r\n[::1]:3", "a:1, b;[::1]:3",
        "# pool\ra:1\rb\r[::1]:3\r"}) {
    EXPECT_THAT(net::spell_out({"@" + folder.write("my nodes", contents).string()}),
                ElementsAre("a:1", "b:7410", "[::1]:3"));
  }
  const std::string wrong = folder.write("nodes", "a:1\nb:99999\n");
  EXPECT_THAT(error_of([&] { net::spell_out({"@" + wrong}); }),
              AllOf(HasSubstr("nodes:2"), HasSubstr("'b:99999' is not HOST:PORT")));
}

TEST(ClusterKey, IsCreatedPrivateAndThenReused) {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "new" / "key";
  const net::ClusterKey key = net::ClusterKey::load_or_create(path);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(net::ClusterKey::load_or_create(path).bytes, key.bytes);
  EXPECT_NE(net::ClusterKey::load_or_create(folder.path() / "other").bytes, key.bytes);
}

}  // namespace
}  // namespace headrace::test
