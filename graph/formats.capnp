@0xfbcc755937451c3c;

# The formats of saved graphs and checkpoints. Old files must stay readable, so fields may be added,
# but never changed or removed.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("headrace::stored");

struct Value {
  union {
    none @0 :Void;
    flag @1 :Bool;
    integer @2 :Int64;
    real @3 :Float64;
    text @4 :Data;  # Paths need not be UTF-8.
    list @5 :List(Value);
  }
}

struct Port {
  vertex @0 :Int32;
  output @1 :Int32;
}

struct NamedValue {
  name @0 :Text;
  value @1 :Value;
}

struct NamedPort {
  name @0 :Text;
  port @1 :Port;
}

enum Device {
  cpu @0;
  gpu @1;
  automatic @2;
}

struct Vertex {
  name @0 :Text;
  op @1 :Text;
  file @2 :Data;
  line @3 :Int32;
  device @4 :Device;
  inputs @5 :List(Port);
  arguments @6 :List(NamedValue);
  argumentInputs @7 :List(NamedPort);
  relation @8 :Int32;
  randomName @9 :Text;
  decision @10 :Port;
  preserve @11 :Bool;
  mergeable @12 :Bool;
  place @13 :Data;
  scope @14 :Port;
}

struct Graph {
  vertices @0 :List(Vertex);
  outputs @1 :List(NamedPort);
  batchSize @2 :Int64;
  seed @3 :UInt64;
}

struct Checkpoint {
  epoch @0 :Int64;
  consumed @1 :Int64;
  seed @2 :UInt64;
  graphFingerprint @3 :Text;
  datasetFingerprint @4 :Text;
  datasetSize @5 :Int64;
  samplesDelivered @6 :Int64;
  order @7 :Text;
}
