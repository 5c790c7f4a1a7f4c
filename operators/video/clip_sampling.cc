#include "operators/video/clip_sampling.h"

#include <fmt/format.h>

#include <cmath>

#include "core/error.h"

namespace headrace {

ClipSampling::ClipSampling(const BoundNode& node)
    : way_(node.choice<Way>("sampling")),
      padding_(node.choice<Padding>("pad_mode")),
      length_(node.has("sequence_length") ? node.integer("sequence_length") : 0),
      stride_(node.integer("stride")),
      step_(node.has("step") && node.integer("step") > 0 ? node.integer("step")
                                                         : length_ * stride_),
      pads_last_(node.has("pad_sequences") && node.flag("pad_sequences")),
      rate_(node.has("fps") ? node.real("fps") : 0),
      has_sound_(node.flag("enable_audio")) {
  if (pads_last_ && padding_ == Padding::none) padding_ = Padding::constant;
  if (node.has("step") && node.integer("step") == 0)
    throw GraphError("argument 'step' cannot be 0");
  if (way_ == Way::from_start) return;
  const std::string subject = fmt::format("with sampling '{}', ", node.text("sampling"));
  if (length_ == 0) throw GraphError(subject + "it needs argument 'sequence_length'");
  if (way_ == Way::spread && stride_ > 1) throw GraphError(subject + "'stride' has no meaning");
  for (const char* argument : {"step", "pad_sequences"}) {
    if (node.has(argument) && node.value(argument) != node.spec(argument).fallback)
      throw GraphError(fmt::format("{}'{}' has no meaning", subject, argument));
  }
}

std::vector<ArgumentSpec> ClipSampling::arguments(const std::string& first_choice,
                                                  const std::string& sampling_doc) {
  return {arg::integer("sequence_length", "The frames in a clip.").within(1, limits::kClipFrames),
          arg::integer("stride", "The distance between them.", 1).within(1, limits::kVideoPackets),
          arg::text("sampling",
                    sampling_doc + " `random` and `center` take one from there, and `spread` takes "
                                   "frames at even distances from the first to the last.",
                    first_choice)
              .one_of({first_choice, "random", "center", "spread"}),
          arg::real("fps", "Takes frames at this rate, in which all distances then count.")
              .within(1e-3, 1e3),
          arg::text("pad_mode",
                    "Fills up a clip for which the video is too short: with black, with its last "
                    "frame, or from its start again.",
                    "none")
              .one_of({"none", "constant", "edge", "loop"})};
}

ClipSampling::Span ClipSampling::span_of_times(std::int64_t begin, std::int64_t end) const {
  const double places = static_cast<double>(end - begin - 2 * kTimeSlack) * rate_ / video::kSecond;
  return {begin, begin < end ? std::max<std::int64_t>(std::llround(std::ceil(places)), 1) : 0};
}

std::int64_t ClipSampling::time_of(Span span, std::int64_t place) const {
  return span.first + std::llround(static_cast<double>(place) * video::kSecond / rate_);
}

ClipSampling::Span ClipSampling::after(Span span, std::int64_t places) const {
  return {has_rate() ? time_of(span, places) : span.first + places,
          std::max<std::int64_t>(span.places - places, 0)};
}

std::int64_t ClipSampling::clip_count(Span span) const {
  if (pads_last_) return (span.places + step_ - 1) / step_;
  if (span.places < reach() && span.places > 0 && padding_ != Padding::none) return 1;
  return whole_clip_count(span);
}

std::int64_t ClipSampling::whole_clip_count(Span span) const {
  if (span.places < std::max<std::int64_t>(reach(), 1)) return 0;
  return way_ == Way::from_start && length_ > 0 ? (span.places - reach()) / step_ + 1 : 1;
}

video::Wish ClipSampling::wish(Span span, std::int64_t nth, RandomStream random) const {
  const std::int64_t length = length_ > 0 ? length_ : (span.places + stride_ - 1) / stride_;
  if (length > limits::kClipFrames) {
    throw SampleError(
        fmt::format("the clip would have {} frames; the limit is {}", length, limits::kClipFrames));
  }
  const std::int64_t spare = std::max<std::int64_t>(span.places - reach(), 0);
  std::int64_t start = nth * step_;
  if (way_ == Way::random) start = random.below(spare + 1);
  if (way_ == Way::center) start = spare / 2;
  std::vector<std::int64_t> places(length);
  for (std::int64_t index = 0; index < length; ++index) {
    places[index] = start + index * stride_;
    if (way_ == Way::spread)
      places[index] =
          length == 1 ? spare / 2 : (2 * index * spare + length - 1) / (2 * (length - 1));
  }
  return wish_for(span, std::move(places));
}

video::Wish ClipSampling::wish_for(Span span, std::vector<std::int64_t> places) const {
  for (std::int64_t& place : places) {
    if (place >= span.places && padding_ == Padding::none)
      throw SampleError(fmt::format("it has {} frames, and so no frame {}", span.places, place));
    if (place >= span.places && padding_ == Padding::constant) {
      place = video::kNoFrame;
      continue;
    }
    place = padding_ == Padding::loop ? place % span.places : std::min(place, span.places - 1);
    place = has_rate() ? time_of(span, place) + kTimeSlack : span.first + place;
  }
  if (std::ranges::count(places, video::kNoFrame) == std::ssize(places))
    throw SampleError(fmt::format("it has {} frames, and so none of the clip's", span.places));
  return {std::move(places), has_rate(), has_sound_};
}

}  // namespace headrace
