#include "core/system/json.h"

#include <nlohmann/json.hpp>

namespace headrace {
namespace {

const nlohmann::json& json_in(const std::shared_ptr<const void>& value) {
  static const nlohmann::json null;
  return value ? *static_cast<const nlohmann::json*>(value.get()) : null;
}

// Python writes these words for floats that JSON cannot hold.
std::string with_null_for_special_floats(std::string_view text) {
  std::string plain;
  for (bool is_quoted = false; !text.empty();) {
    std::size_t length = is_quoted && text.front() == '\\' ? 2 : 1;
    std::string_view piece = text.substr(0, length);
    if (piece == "\"") is_quoted = !is_quoted;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (is_quoted || !text.starts_with(word)) continue;
      length = word.size();
      piece = "null";
    }
    plain += piece;
    text.remove_prefix(std::min(length, text.size()));
  }
  return plain;
}

}  // namespace

std::optional<Json> Json::parse(std::string_view text) {
  auto value = nlohmann::json::parse(text, nullptr, false);
  if (value.is_discarded())
    value = nlohmann::json::parse(with_null_for_special_floats(text), nullptr, false);
  if (value.is_discarded()) return std::nullopt;
  return Json(std::make_shared<const nlohmann::json>(std::move(value)));
}

Json Json::operator[](std::string_view key) const {
  const auto found = json_in(value_).find(key);
  return found == json_in(value_).end() ? Json() : Json({value_, &*found});
}

bool Json::has(std::string_view key) const { return json_in(value_).contains(key); }
bool Json::is_null() const { return json_in(value_).is_null(); }
bool Json::is_list() const { return json_in(value_).is_array(); }

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  if (!is_list()) return items;
  for (const nlohmann::json& item : json_in(value_)) items.push_back(Json({value_, &item}));
  return items;
}

std::vector<std::string> Json::keys() const {
  std::vector<std::string> keys;
  if (!json_in(value_).is_object()) return keys;
  for (const auto& member : json_in(value_).items()) keys.push_back(member.key());
  return keys;
}

std::optional<std::string> Json::text() const {
  const nlohmann::json& value = json_in(value_);
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

std::optional<long double> Json::number() const {
  const nlohmann::json& value = json_in(value_);
  if (!value.is_number() && !value.is_boolean()) return std::nullopt;
  return value.get<long double>();
}

std::string json_quoted(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace headrace
