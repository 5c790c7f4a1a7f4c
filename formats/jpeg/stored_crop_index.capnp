@0x81c61a97c95576a4;

# The stored form of stored_crop_index.h. Add fields; never change or remove one.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("headrace::stored");

struct CropIndex {
  fileHash @0 :Data;
  marks @1 :Data;
}
