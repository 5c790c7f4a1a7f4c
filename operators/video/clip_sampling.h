#pragma once

#include <vector>

#include "formats/video/clip.h"
#include "graph/bound_node.h"

namespace headrace {

// Chooses the frames of clips, by the arguments that `readers.video` and `decoders.video` share.
//
// It counts places. Without `fps` a place is a frame, and with it a tick of that rate, which stands
// for the frame that is showing then. Take 10 places, a length of 3, a stride of 2 and a step of 4:
//
//   every     0 2 4,  4 6 8       with `pad_sequences` also 8 - -
//   center    2 4 6
//   spread    0 5 9
class ClipSampling {
 public:
  // Times in Matroska are rounded to milliseconds, so a frame this near to a time is showing at it.
  static constexpr std::int64_t kTimeSlack = 600;

  // The part of a video that clips come from.
  struct Span {
    std::int64_t first = 0;  // A frame, or with `fps` a time.
    std::int64_t places = 0;
  };

  explicit ClipSampling(const BoundNode& node);

  // `first_choice` is the name of the default way, which takes clips from the start on.
  static std::vector<ArgumentSpec> arguments(const std::string& first_choice,
                                             const std::string& sampling_doc);

  bool has_rate() const { return rate_ > 0; }
  bool starts_at_first() const { return way_ == Way::from_start; }
  Span span_of_times(std::int64_t begin, std::int64_t end) const;
  Span after(Span span, std::int64_t places) const;

  // The places that a clip without padding takes.
  std::int64_t reach() const { return way_ == Way::spread ? 1 : (length_ - 1) * stride_ + 1; }
  std::int64_t clip_count(Span span) const;
  // Of those that need no padding.
  std::int64_t whole_clip_count(Span span) const;
  // Without a `sequence_length`, the clip goes to the end of the span.
  video::Wish wish(Span span, std::int64_t nth, RandomStream random) const;
  video::Wish wish_for(Span span, std::vector<std::int64_t> places) const;

 private:
  // These two are in the order of their arguments' choices.
  enum class Way : std::uint8_t { from_start, random, center, spread };
  enum class Padding : std::uint8_t { none, constant, edge, loop };

  std::int64_t time_of(Span span, std::int64_t place) const;

  Way way_;
  Padding padding_;
  std::int64_t length_;  // 0 if it is not given.
  std::int64_t stride_;
  std::int64_t step_;
  bool pads_last_;
  double rate_;  // 0 if it is not given.
  bool has_sound_;
};

}  // namespace headrace
