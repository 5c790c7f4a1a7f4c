@0xff60631d3c271f2f;

# The stored form of shard_index.h. Add fields; never change or remove one.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("headrace::stored");

struct ShardMember {
  offset @0 :Int64;
  size @1 :Int64;
  name @2 :Data;
}

struct ShardIndex {
  version @0 :Data;
  members @1 :List(ShardMember);
}
