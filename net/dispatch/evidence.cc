#include "net/dispatch/evidence.h"

#include <fmt/format.h>

#include <algorithm>

namespace headrace::net {
namespace {

bool is_unreadable(const std::shared_ptr<const SampleGap>& failure) {
  return failure && failure->is_unreadable;
}

// A gap's message may hold paths that differ from node to node, so only the kinds are compared.
bool are_equal(const Sample& one, const Sample& other) {
  if (one.gap || other.gap) return one.gap && other.gap && one.gap->kind == other.gap->kind;
  return one.tensor.shape() == other.tensor.shape() && one.tensor.chars() == other.tensor.chars();
}

}  // namespace

Evidence::Findings Evidence::add(const RemoteStep& step, Witness witness, Computed computed) {
  is_readable_.resize(step.size());
  for (std::size_t index = 0; index < computed.places.size(); ++index) {
    if (!is_unreadable(computed.failures[index])) is_readable_[computed.places[index]] = true;
  }
  Findings findings;
  if (const SampleGap* lack = result_ ? find_lack(*result_) : nullptr) {
    findings.lacks.push_back({authors_.front().node, lack->message});
    result_.reset();
    authors_.clear();
    witnesses_.clear();
    doubted_.clear();
    dissenter_.reset();
  }
  const SampleGap* lack = find_lack(computed);
  if (lack != nullptr) findings.lacks.push_back({witness.node, lack->message});
  const bool is_whole = std::ssize(computed.places) == step.size();
  if (!result_) {
    if (is_whole && lack == nullptr) adopt(std::move(witness), std::move(computed));
  } else if (!is_whole || lack != nullptr) {
    weigh_check(witness.node, computed);
  } else {
    findings.disagreement = compare(step, witness, computed);
    witnesses_.insert(witness.node);
    authors_.push_back(std::move(witness));
  }
  return findings;
}

bool Evidence::has_unreadable() const {
  return result_ && std::ranges::any_of(result_->failures, is_unreadable);
}

const SampleGap* Evidence::find_lack(const Computed& computed) const {
  for (std::size_t index = 0; index < computed.places.size(); ++index) {
    if (is_unreadable(computed.failures[index]) && is_readable_[computed.places[index]])
      return computed.failures[index].get();
  }
  return nullptr;
}

void Evidence::adopt(Witness witness, Computed whole) {
  for (const std::int64_t place : whole.places) {
    if (whole.failures[place]) doubted_.push_back(place);
  }
  witnesses_.insert(witness.node);
  authors_.push_back(std::move(witness));
  result_ = std::move(whole);
}

void Evidence::weigh_check(NodeId node, const Computed& check) {
  // A check that leaves out some doubted samples was asked for an earlier result, which has been
  // thrown away. It is ignored.
  if (!std::ranges::includes(check.places, doubted_)) return;
  const auto is_good_there = [&](std::int64_t place) {
    return !check.failures[std::ranges::lower_bound(check.places, place) - check.places.begin()];
  };
  if (find_lack(check) == nullptr && std::ranges::any_of(doubted_, is_good_there)) {
    dissenter_ = node;
  } else {
    witnesses_.insert(node);
  }
}

std::optional<std::string> Evidence::compare(const RemoteStep& step, const Witness& witness,
                                             const Computed& whole) const {
  const Computed& first = *result();
  for (const std::int64_t place : whole.places) {
    for (std::size_t fetch = 0; fetch < whole.fetches.size(); ++fetch) {
      const Sample& ours = first.fetches[fetch].samples[place];
      const Sample& theirs = whole.fetches[fetch].samples[place];
      if (are_equal(ours, theirs)) continue;
      const auto& failure = first.failures[place] ? first.failures[place] : whole.failures[place];
      return fmt::format(
          "nodes {} and {} disagree on {}: {}. Their copies of the data or their software differ "
          "(see `headrace doctor --nodes`), or an operator does not give the same result every "
          "time",
          authors_.front().name, witness.name, step.describe_sample(place, ours.origin.get()),
          failure ? "only one finds it bad: " + failure->message
                  : fmt::format("they computed different values for '{}'", step.fetch_name(fetch)));
    }
  }
  return std::nullopt;
}

}  // namespace headrace::net
