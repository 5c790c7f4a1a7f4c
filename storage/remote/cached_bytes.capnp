@0x92b4cac21bee11df;

# The stored form of cached_bytes.h. Add fields; never change or remove one.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("headrace::stored");

struct CachedBytes {
  version @0 :Data;
  bytes @1 :Data;
}
