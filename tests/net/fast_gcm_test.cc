#include "net/transport/fast_gcm.h"

#include <openssl/evp.h>
#include <openssl/provider.h>

#include <random>

#include "tests/support/support.h"

namespace headrace::test {
namespace {

using Bytes = std::vector<std::uint8_t>;

struct Record {
  Bytes nonce;
  Bytes header;
  Bytes text;
  Bytes tag;

  bool operator==(const Record&) const = default;
};

// Makes the calls that OpenSSL's TLS 1.3 makes.
class Direction {
 public:
  Direction(OSSL_LIB_CTX* library, const Bytes& key, bool encrypts) : encrypts_(encrypts) {
    EVP_CIPHER* cipher = EVP_CIPHER_fetch(library, "id-aes128-GCM", net::kFastGcmQuery);
    EXPECT_STREQ(OSSL_PROVIDER_get0_name(EVP_CIPHER_get0_provider(cipher)),
                 library != nullptr ? "headrace" : "default");
    EXPECT_EQ(EVP_CipherInit_ex(get(), cipher, nullptr, nullptr, nullptr, encrypts), 1);
    EXPECT_EQ(EVP_CIPHER_CTX_ctrl(get(), EVP_CTRL_AEAD_SET_IVLEN, 12, nullptr), 1);
    EXPECT_EQ(EVP_CipherInit_ex(get(), nullptr, nullptr, key.data(), nullptr, -1), 1);
    EVP_CIPHER_free(cipher);
  }

  // An empty nonce or tag is not passed on.
  std::optional<Record> apply(Record record) {
    if (!record.nonce.empty() &&
        EVP_CipherInit_ex(get(), nullptr, nullptr, nullptr, record.nonce.data(), encrypts_) != 1)
      return std::nullopt;
    if (!encrypts_ && !record.tag.empty() && !control(EVP_CTRL_AEAD_SET_TAG, record.tag))
      return std::nullopt;
    int written = 0;
    if (!update(nullptr, record.header) || !update(record.text.data(), record.text) ||
        EVP_CipherFinal_ex(get(), record.text.data(), &written) != 1)
      return std::nullopt;
    if (encrypts_ && !control(EVP_CTRL_AEAD_GET_TAG, record.tag)) return std::nullopt;
    return record;
  }

 private:
  EVP_CIPHER_CTX* get() { return context_.get(); }
  bool control(int action, Bytes& tag) {
    return EVP_CIPHER_CTX_ctrl(get(), action, std::ssize(tag), tag.data()) == 1;
  }
  bool update(std::uint8_t* out, const Bytes& in) {
    int written = 0;
    return EVP_CipherUpdate(get(), out, &written, in.data(), std::ssize(in)) == 1;
  }

  bool encrypts_;
  std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context_{EVP_CIPHER_CTX_new(),
                                                                           EVP_CIPHER_CTX_free};
};

class FastGcm : public testing::Test {
 protected:
  void SetUp() override {
    if (library == nullptr) GTEST_SKIP() << "this build or processor uses OpenSSL's own AES-GCM";
  }

  Bytes noise(std::size_t count) {
    Bytes bytes(count);
    std::ranges::generate(bytes, std::ref(random));
    return bytes;
  }
  Record plain(std::size_t bytes) { return {noise(12), noise(5), noise(bytes), Bytes(16)}; }

  OSSL_LIB_CTX* library = net::fast_gcm_library();
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed)
  Bytes key = noise(16);
};

TEST_F(FastGcm, EqualsOpenSslAtEveryLengthOfARecord) {
  Direction theirs(nullptr, key, true);
  Direction sealing(library, key, true);
  Direction opening(library, key, false);
  const Bytes text = noise((16 << 10) + 256);
  for (auto end = text.begin(); end != text.end();) {
    Record record = plain(0);
    record.text.assign(text.begin(), ++end);
    const Record sealed = theirs.apply(record).value();
    ASSERT_TRUE(sealing.apply(record) == sealed) << record.text.size();
    ASSERT_TRUE(opening.apply(sealed).value().text == record.text) << record.text.size();
  }
}

TEST_F(FastGcm, RefusesEveryFlippedBit) {
  Direction opening(library, key, false);
  const Record sealed = Direction(nullptr, key, true).apply(plain(1000)).value();
  for (const auto part : {&Record::nonce, &Record::header, &Record::text, &Record::tag}) {
    for (std::size_t bit = 0; bit < 8 * (sealed.*part).size(); ++bit) {
      Record changed = sealed;
      (changed.*part)[bit / 8] ^= 1 << bit % 8;
      ASSERT_FALSE(opening.apply(changed)) << bit;
    }
  }
  EXPECT_TRUE(opening.apply(sealed));
  EXPECT_FALSE(Direction(library, noise(16), false).apply(sealed));
}

TEST_F(FastGcm, KeepsNoNonceOrTagForTheNextRecord) {
  Direction sealing(library, key, true);
  Record record = plain(100);
  Record sealed = sealing.apply(record).value();
  record.nonce.clear();
  EXPECT_FALSE(sealing.apply(record));

  Direction opening(library, key, false);
  EXPECT_TRUE(opening.apply(sealed));
  for (const std::size_t tag_bytes : {0, 8}) {
    Record cut = sealed;
    cut.tag.resize(tag_bytes);
    EXPECT_FALSE(opening.apply(cut));
  }
}

}  // namespace
}  // namespace headrace::test
