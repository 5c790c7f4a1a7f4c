#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/bound_node.h"
#include "kernels/image/recipe.h"

// A camera stores a photo on its side, with a tag that says how to turn it. Some tools annotate the
// stored pixels, and others the upright ones.
//
// Take a photo that is stored 300 wide and 200 high, with orientation 6: a quarter turn clockwise.
// A mask of 300x200 describes the stored pixels, and must take that turn when the photo does. One
// of 200x300 is upright already. With a half turn, or a square photo, sizes cannot tell.
namespace headrace {

// What an orientation does to make an image upright: first the transposition, and then the flips.
struct Turn {
  // Takes an EXIF orientation, from 1 for no turn to 8.
  explicit Turn(int orientation);

  // Where the point (x, y) lands after the turn. `before` is the image's size before the turn.
  std::array<float, 2> point(float x, float y, Extent before) const;
  // Views the pixels of a turned image in the coordinates that they had before the turn.
  ImageView unturned(const ImageView& turned) const;

  bool transposes;
  bool flips_x;
  bool flips_y;
};

std::unique_ptr<ImageSource> turned(std::unique_ptr<ImageSource> image, DType dtype,
                                    int orientation);

struct PhotoHeader {
  Extent stored{};
  int orientation = 1;

  // Returns nothing for a bad file, since the photo's own decoder will report that.
  static std::optional<PhotoHeader> of(std::span<const std::uint8_t> file);
};

// Finds the turn that lines annotations up with their decoded photo.
class Alignment {
 public:
  // The arguments `lines_up_with` and `drawn_on`, for the schema of an operator that gives
  // annotations.
  static std::vector<ArgumentSpec> arguments();

  struct Annotations {
    const char* noun = "";          // For messages.
    std::optional<Extent> size{};   // Of the picture that they were drawn on, if it is known.
    bool may_be_scaled = false;     // Any size with the photo's proportions will do.
    bool may_be_unrelated = false;  // If the size does not fit, they are left unturned.
    bool has_own_turn = false;      // They were turned upright by a tag of their own.
  };

  // `is_upright` says whether the photo is decoded upright. The argument `lines_up_with` overrides
  // it.
  Alignment(const BoundNode& node, bool is_upright);

  // The orientation to give the annotations. Throws SampleError if their size does not fit the
  // photo, or if the answer would be a guess.
  int orientation_for(const Annotations& annotations, const PhotoHeader& photo) const;

  // Checks the second input and `lines_up_with` of a mask's decoder.
  static void check_photo_input(const BoundNode& node);

  // The size of the picture that was annotated, for annotations that state none.
  Extent size_for(const PhotoHeader& photo) const;

 private:
  enum class DrawnOn : std::uint8_t { unknown, stored, upright };

  DrawnOn drawn_on_;
  bool is_upright_;
};

}  // namespace headrace
