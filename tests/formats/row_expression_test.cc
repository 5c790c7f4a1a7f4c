#include "formats/records/row_expression.h"

#include <gmock/gmock.h>

#include <map>

#include "core/error.h"

namespace headrace {
namespace {

bool holds(const std::string& text) {
  const std::map<std::string, Cell> row = {
      {"seven", {.number = 7}},   {"tenth", {.number = 0.1}},  {"id", {.number = INT64_MAX}},
      {"word", {.text = "Café"}}, {"odd name", {.length = 3}}, {"nothing", {}}};
  const RowExpression expression("where", text);
  std::vector<Cell> cells;
  for (const std::string& name : expression.names()) cells.push_back(row.at(name));
  return expression.holds_for(cells);
}

TEST(RowExpression, FollowsPythonAndSql) {
  for (const char* text : {"1 + 2 * 3 == seven",
                           "5 < seven <= 7",
                           "-seven // 2 == -4 and -seven % 2 == 1",
                           "tenth == 0.1",
                           "tenth * 3 == 0.30000000000000004",
                           "seven / 2 = 3.5",
                           "id == 9223372036854775807",
                           "id != 9223372036854775806",
                           "len(word) == 4 AND len(`odd name`) <> 4",
                           "'af' in word",
                           "lower(word) in ['café', 'x',]",
                           "seven not in (1, 2)",
                           "(seven > 1) & (seven < 9)",
                           "not seven > 9",
                           "max(abs(-9), min(seven, 1)) == 9",
                           "nothing is None",
                           "nothing == null",
                           "word IS NOT NULL",
                           "nothing > 1 or True",
                           "word",
                           "'a' < 'b'",
                           "1e3 > 999"})
    EXPECT_TRUE(holds(text)) << text;
  for (const char* text :
       {"5 < seven < 6", "nothing > 1", "not nothing > 1", "nothing != 1", "nothing not in (1)",
        "seven / 0 >= 0", "seven > 9 and word > 1", "False"})
    EXPECT_FALSE(holds(text)) << text;
}

TEST(RowExpression, RefusesWhatItCannotMean) {
  std::string doubling = "1";
  for (int depth = 0; depth < 40; ++depth) doubling = "abs(0 < " + std::move(doubling) + " < 2)";
  for (const std::string& text :
       std::vector<std::string>{"", "seven seven", "(seven", "'open", "size(word)", "len()",
                                "seven is 7", "2x > 1", doubling, std::string(9999, '('),
                                std::string(9999, '-') + "1", std::string(9999, '!') + "1"})
    EXPECT_THROW(holds(text), GraphError) << text.substr(0, 20);
  for (const char* text : {"word > 1", "word + 1", "len(seven)", "1 in word", "seven in ('7')"})
    EXPECT_THROW(holds(text), Error) << text;
}

}  // namespace
}  // namespace headrace
