@0xb3693f2e3d0b567a;

# The Parcel of parcel.h. Both ends run the same release, so it may change freely.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("headrace::worker_wire");

struct Fault {
  owner @0 :UInt8;
  text @1 :Data;
}

struct Tensor {
  dtype @0 :UInt8;
  shape @1 :List(Int64);
  offset @2 :Int64;
}

struct Sample {
  id @0 :Int64;
  key @1 :List(UInt64);
  tensors @2 :List(Tensor);
  fault @3 :Fault;
}

struct Killer {
  mark @0 :Int64;
  fault @1 :Fault;
}

struct Parcel {
  callback @0 :Data;
  epoch @1 :Int64;
  samples @2 :List(Sample);
  killers @3 :List(Killer);
  fault @4 :Fault;
  usedBytes @5 :Int64;
}
