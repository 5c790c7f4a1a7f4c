#include "formats/records/example_message.h"

#include <protozero/pbf_reader.hpp>
#include <string>

#include "core/error.h"

namespace headrace {
namespace {

using protozero::pbf_reader;
using Kind = Feature::Kind;
using Wire = protozero::pbf_wire_type;

std::string_view text_of(protozero::data_view view) { return {view.data(), view.size()}; }

// The numbers are the repeated field 1, which protobuf allows to be packed or not.
void add_numbers(pbf_reader list, bool are_floats, Feature& feature) {
  while (list.next(1)) {
    const Wire wire = list.wire_type();
    if (are_floats && wire == Wire::length_delimited) {
      for (const float value : list.get_packed_float()) feature.floats.push_back(value);
    } else if (are_floats && wire == Wire::fixed32) {
      feature.floats.push_back(list.get_float());
    } else if (!are_floats && wire == Wire::length_delimited) {
      for (const std::int64_t value : list.get_packed_int64()) feature.integers.push_back(value);
    } else if (!are_floats && wire == Wire::varint) {
      feature.integers.push_back(list.get_int64());
    } else {
      throw protozero::unknown_pbf_wire_type_exception();
    }
  }
}

// Calls `visit` with the number and the contents of each field that is a text or a message.
template <typename Visit>
void visit_parts(protozero::data_view message, const Visit& visit) {
  for (pbf_reader fields(message); fields.next();) {
    if (fields.wire_type() != Wire::length_delimited) {
      fields.skip();
      continue;
    }
    const protozero::pbf_tag_type tag = fields.tag();
    visit(tag, fields.get_view());
  }
}

// Calls `visit` with the contents of each field number 1. Every message here keeps its repeated
// items in that field.
template <typename Visit>
void visit_items(protozero::data_view message, const Visit& visit) {
  visit_parts(message, [&](unsigned field, protozero::data_view item) {
    if (field == 1) visit(item);
  });
}

// A Feature is one of three lists. If it holds several, the last kind counts, as in protobuf.
void merge_feature(protozero::data_view message, Feature& feature) {
  visit_parts(message, [&](unsigned field, protozero::data_view list) {
    if (field > static_cast<unsigned>(Kind::ints)) return;
    const auto kind = static_cast<Kind>(field);
    if (kind != feature.kind) feature = {.kind = kind};
    if (kind != Kind::texts) return add_numbers(pbf_reader(list), kind == Kind::floats, feature);
    visit_items(list, [&](auto value) { feature.bytes.push_back(text_of(value)); });
  });
}

void append_step(protozero::data_view message, Feature& list) {
  Feature step;
  merge_feature(message, step);
  if (step.kind == Kind::none) return;
  list.kind = list.kind == Kind::none || list.kind == step.kind ? step.kind : Kind::mixed;
  list.bytes.insert(list.bytes.end(), step.bytes.begin(), step.bytes.end());
  list.floats.insert(list.floats.end(), step.floats.begin(), step.floats.end());
  list.integers.insert(list.integers.end(), step.integers.begin(), step.integers.end());
}

void add_entry(protozero::data_view entry, bool is_list, Features& features) {
  std::string_view name;
  Feature feature;
  visit_parts(entry, [&](unsigned field, protozero::data_view part) {
    if (field == 1) name = text_of(part);
    if (field != 2) return;
    if (!is_list) return merge_feature(part, feature);
    visit_items(part, [&](auto step) { append_step(step, feature); });
  });
  features[name] = std::move(feature);
}

}  // namespace

Features parse_example(std::string_view message) {
  Features features;
  Features lists;
  try {
    visit_parts({message.data(), message.size()}, [&](unsigned field, protozero::data_view map) {
      if (field > 2) return;
      visit_items(map,
                  [&](auto entry) { add_entry(entry, field == 2, field == 2 ? lists : features); });
    });
  } catch (const protozero::exception& error) {
    throw SampleError(std::string("the record is not an Example: ") + error.what());
  }
  features.merge(lists);
  for (const auto& [name, list] : lists) features[name].is_ambiguous = true;
  return features;
}

}  // namespace headrace
