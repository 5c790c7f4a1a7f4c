#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

namespace headrace {

// The base of all errors. Its subclasses are told apart by what can be done about them.
class Error : public std::runtime_error {
 public:
  // Credentials in URLs are hidden here, so that no message can print them.
  explicit Error(std::string_view message);
};

// The pipeline or its options are wrong: fix the definition.
class GraphError : public Error {
 public:
  using Error::Error;
};

// One sample is bad, and would be on any machine: repair it, or choose an error policy that passes
// over it.
class SampleError : public Error {
 public:
  using Error::Error;
};

// The file of a sample is missing or forbidden here. In a cluster, another node may have it.
class UnreadableSample : public SampleError {
 public:
  using SampleError::SampleError;
};

// This machine lacks descriptors, memory, threads or time, or its storage fails. The same work may
// succeed later or elsewhere, so no error policy passes over it.
class MachineError : public Error {
 public:
  using Error::Error;
};

// The checkpoint is damaged or belongs to another job: restore that job or start afresh.
class CheckpointError : public Error {
 public:
  using Error::Error;
};

// The dataset has as many samples as the checkpoint's had, but another fingerprint.
class OtherDataset : public CheckpointError {
 public:
  using CheckpointError::CheckpointError;
};

// Whose fault an error is, which decides what happens next. A sample's fault goes to the error
// policy. After a machine's fault the work is tried again, here or on another node. The job's fault
// stops it at once.
enum class FaultOwner : std::uint8_t { sample, machine, job };

// Also knows the standard library's std::bad_alloc and std::system_error.
FaultOwner owner_of(const std::exception& error);
// False for the values of errno that describe a path or a request, such as ENOENT. True for all
// others, such as EMFILE, ENOMEM, EIO and ESTALE.
bool is_machine_errno(int number);

}  // namespace headrace
