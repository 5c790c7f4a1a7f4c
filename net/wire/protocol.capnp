@0x9c7aebeaac02b400;

# The messages of net/messages.h. Add fields; a change of meaning needs a new protocol version.
# Whatever may hold a path or a name from a pipeline is Data, since it need not be UTF-8.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("headrace::wire");

# A batch's elements are in the frame's payload. They start at the next multiple of 64 bytes, and
# its samples follow each other without padding.
struct Batch {
  name @0 :Data;
  dtype @1 :UInt8;
  rank @2 :UInt8;
  layout @3 :Data;
  origins @4 :List(Data);   # One per sample.
  extents @5 :List(Int64);  # `rank` for each sample that has no gap.
  gaps @6 :List(Gap);       # In rising order of sample.
  meaning @7 :UInt8;

  struct Gap {
    sample @0 :UInt32;
    kind @1 :UInt8;
    message @2 :Data;
    isUnreadable @3 :Bool;
  }
}

struct Dataset {
  size @0 :Int64;
  shuffle @1 :Bool;
  seed @2 :UInt64;
  fingerprints @3 :List(Data);
  classNames @4 :List(Data);
  ignoredEntries @5 :Int64;
  recordCount @6 :Int64;
  contentProof @7 :Data;
  orderKind @8 :UInt8;
  orderLayout @9 :UInt64;
}

struct Job {
  id @0 :Data;
  name @1 :Data;
  state @2 :Data;
  samples @3 :Int64;
  skipped @4 :Int64;
  progress @5 :Float64;
  samplesPerSecond @6 :Float64;
  error @7 :Data;
  verdict @8 :Data;
}

struct Profile {
  node @0 :Data;
  threads @1 :Int32;
  seconds @2 :Float64;
  blockedSeconds @3 :Float64;
  peakBufferBytes @4 :Int64;
  operators @5 :List(Operator);

  struct Counter {
    name @0 :Data;
    value @1 :Int64;
  }

  struct Operator {
    name @0 :Data;
    kind @1 :UInt8;
    samples @2 :Int64;
    busySeconds @3 :Float64;
    waitingSeconds @4 :Float64;
    gpuSeconds @5 :Float64;
    starvedSeconds @6 :Float64;
    stepBytes @7 :Int64;
    nodes @8 :List(Profile);
    counters @9 :List(Counter);
  }
}

struct Span {
  node @0 :Data;
  track @1 :Data;
  name @2 :Data;
  step @3 :Int64;
  begin @4 :Int64;  # Nanoseconds before its result was sent.
  end @5 :Int64;
}

struct Message {
  request @0 :UInt64;
  union {
    ping @1 :Void;
    done @2 :Void;
    started @3 :Data;
    draining @4 :Void;
    askStatus @5 :Void;
    hello :group {
      instance @6 :UInt64;
      threads @7 :Int32;
      gpus @8 :Int32;
      labels @9 :List(Data);
      release @52 :Data;
      libraries @53 :List(Data);
      cLibrary @62 :Data;
    }
    refusal :group {
      cause @10 :UInt8;
      text @11 :Data;
    }
    registerGraph :group {
      graph @12 :Data;
      optimize @13 :Bool;
      peers @14 :List(Data);
      traces @47 :Bool;
      auditShare @54 :Float64;
      rank @55 :Int64;
      world @56 :Int64;
    }
    registered :group {
      handle @15 :UInt64;
      dataset @16 :Dataset;
      creditBytes @17 :Int64;
      plugins @57 :List(Data);
    }
    release @18 :UInt64;
    run :group {
      handle @19 :UInt64;
      stepId @20 :Int64;
      epoch @21 :Int64;
      sampleIds @22 :List(Int64);
      feeds @23 :List(Batch);
      fetches @24 :List(Data);
      isExcerpt @58 :Bool;
    }
    result :group {
      stepId @25 :Int64;
      fetches @26 :List(Batch);
      stepBytes @27 :Int64;
      creditBytes @28 :Int64;
      nestedSteps @46 :Int64;
      profile @48 :Profile;
      spans @49 :List(Span);
      sent @50 :Int64;  # Nanoseconds on the node's steady clock.
    }
    status :group {
      graphs @29 :Int64;
      stepsRunning @30 :Int64;
      samplesTotal @31 :Int64;
      samplesPerSecond @32 :Float64;
      bytesInUse @33 :Int64;
      refusedConnections @34 :Int64;
      isDraining @35 :Bool;
      jobs @36 :List(Job);
      busySeconds @51 :Float64;
    }
    submit :group {
      name @37 :Data;
      graph @38 :Data;
      optimize @39 :Bool;
      peers @40 :List(Data);
      epochs @41 :Int64;
      onError @42 :UInt8;
      maxErrors @43 :Int64;  # Negative for the default.
      auditShare @59 :Float64;
    }
    submitted @44 :Data;
    cancelJob @45 :Data;
    crashing :group {
      signal @60 :Data;
      isAnothers @61 :Bool;
    }
  }
}
