@0xd6b1f0a47c3e9258;

# The stored forms of record_table.h. Add fields; never change or remove one.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("headrace::stored");

struct ShardSummary {
  identity @0 :UInt64;
  sizeBytes @1 :Int64;
  headHash @2 :UInt64;
  isPacked @3 :Bool;
  rowCount @4 :Int64;
  rowsPerPage @5 :Int64;
  pageBytes @6 :Int64;
  tableHash @7 :UInt64;
  decodedBytes @8 :Int64;
  version @9 :Data;
  companionVersion @10 :Data;
  fingerprint @11 :Data;
  findings @12 :Data;
  leftOut @13 :Data;
  extents @14 :List(Int64);
  blockRows @15 :List(Int64);
  lengths @16 :List(Float32);
}

struct Catalog {
  shards @0 :List(ShardSummary);
  listingCuts @1 :List(Data);
}

struct TablePage {
  tableHash @0 :UInt64;
  number @1 :Int64;
  # Each row is its length and then its bytes, as RowWriter adds a text.
  rows @2 :Data;
}
