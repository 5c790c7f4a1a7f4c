#include "net/transport/tls.h"

#include <sys/socket.h>

#include "tests/support/support.h"

namespace headrace::test {
namespace {

using net::Tls;

// Sends 100 records each way over a socket that is often full, and gives the bytes that this took.
std::uint64_t exchange_records(std::int64_t records_per_key) {
  std::array<int, 2> sockets{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets.data()), 0);
  const std::array<FileDescriptor, 2> closing{FileDescriptor(sockets[0]),
                                              FileDescriptor(sockets[1])};
  std::array<Tls, 2> ends{Tls(sockets[0], {}, true, records_per_key),
                          Tls(sockets[1], {}, false, records_per_key)};
  for (std::array is_done{false, false}; !is_done[0] || !is_done[1];) {
    for (const int end : {0, 1})
      is_done[end] = is_done[end] || ends[end].handshake() == Tls::Wait::none;
  }
  const std::uint64_t handshake_bytes = ends[0].bytes_received();
  std::vector<std::byte> sent(100 << 14);
  for (std::size_t index = 0; index < sent.size(); ++index) sent[index] = std::byte(index % 251);
  std::array received{std::vector<std::byte>(sent.size()), std::vector<std::byte>(sent.size())};
  std::array<std::span<const std::byte>, 2> unsent{sent, sent};
  std::array<std::span<std::byte>, 2> unread{received[0], received[1]};
  while (!unread[0].empty() || !unread[1].empty()) {
    for (const int end : {0, 1}) {
      while (!unsent[end].empty() && ends[end].write(unsent[end]) == Tls::Wait::none) continue;
      ends[end].flush();
      while (!unread[end].empty() && ends[end].read(unread[end]) == Tls::Wait::none) continue;
    }
  }
  EXPECT_TRUE(received[0] == sent && received[1] == sent);
  return ends[0].bytes_received() - handshake_bytes;
}

TEST(Tls, ChangesItsKeyAfterSoManyRecords) {
  // A record's 5 bytes of header, a KeyUpdate of 5, its type, and 16 bytes of tag.
  constexpr std::uint64_t kUpdateBytes = 27;
  const std::uint64_t without_updates = exchange_records(Tls::kRecordsPerKey);
  EXPECT_EQ(exchange_records(7) - without_updates, 14 * kUpdateBytes);
  EXPECT_EQ(exchange_records(3) - without_updates, 33 * kUpdateBytes);
  EXPECT_EQ(exchange_records(1) - without_updates, 99 * kUpdateBytes);
}

TEST(ClusterKey, OnlyARandomOneIsAccepted) {
  const TemporaryFolder folder;
  const auto load = [&](const std::string& text) {
    const std::filesystem::path path = folder.write("key", text);
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return net::ClusterKey::load_or_create(path).bytes;
  };
  const auto made = net::ClusterKey::load_or_create(folder.path() / "made").bytes;
  const std::string digits = read_file(folder.path() / "made", 100).substr(0, 64);
  EXPECT_EQ(load("\ufeff " + digits + "\r\n"), made);
  std::string counting;
  for (int round = 0; round < 4; ++round) counting += "0123456789abcdef";
  for (const std::string& weak :
       {std::string(), std::string("correct horse battery staple"), std::string(64, 'a'), counting,
        digits.substr(0, 32), digits + " and a remark"}) {
    EXPECT_THAT(error_of<Error>([&] { load(weak); }),
                AllOf(HasSubstr("key: could be guessed"), Not(HasSubstr(digits.substr(0, 8)))));
  }
}

}  // namespace
}  // namespace headrace::test
