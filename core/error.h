#pragma once

#include <stdexcept>

namespace headrace {

// Errors are sorted by what the user can do about them.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The pipeline or its options are wrong: fix the definition.
class GraphError : public Error {
 public:
  using Error::Error;
};

// One sample is bad: repair it, or choose an error policy that passes over it.
class SampleError : public Error {
 public:
  using Error::Error;
};

// The checkpoint is damaged or belongs to another job: restore that job or start afresh.
class CheckpointError : public Error {
 public:
  using Error::Error;
};

}  // namespace headrace
