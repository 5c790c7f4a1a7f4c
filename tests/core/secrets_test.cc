#include "core/system/secrets.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

namespace headrace::test {
namespace {

TEST(Secrets, AreStarredOutAndAllElseStays) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {"http://me:w@rd@host:80/a.jpg: not found", "http://***@host:80/a.jpg: not found"},
      {"https://token@host", "https://***@host"},
      {"s3://key:se/cr?et@bucket/a", "s3://***@bucket/a"},
      {"'http://host/a b.jpg?sig=1&to=http://c/d', then", "'http://host/a b.jpg?***', then"},
      {"http://a/1?x=1 and http://b/2?y (sample 3)",
       "http://a/1?*** and http://b/2?*** (sample 3)"},
      {"http://host:80/icon@2x.png: did you mean 'a'?", ""},
      {"http://[::1]:80/icon@2x.png", ""},
      {"s3://bucket/00?.tar", ""},
      {"/data/me:a@b?c", ""},
      {"s3://, http:// or https://", ""},
  };
  for (const auto& [text, hidden] : cases) {
    const std::string_view wanted = hidden.empty() ? text : hidden;
    EXPECT_EQ(without_secrets(text), wanted);
    EXPECT_EQ(without_secrets(wanted), wanted);
  }
}

}  // namespace
}  // namespace headrace::test
