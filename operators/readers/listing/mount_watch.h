#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

namespace headrace {

// Tells a dataset that has lost its mount from one that lacks a file. Both answer "no such file",
// but only the second is a sample's fault.
class MountWatch {
 public:
  // Notes where these files lie. They are some of one tree's, from all over it. URLs are ignored.
  void add(const std::vector<std::string>& files);

  // Throws MachineError if the folder that they share has gone or is empty, or if any of their
  // folders is now on another device.
  void check() const;

 private:
  std::vector<std::string> roots_;
  std::map<std::string, dev_t> devices_;  // By folder.
};

}  // namespace headrace
