#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

namespace headrace {

// Finds out whether a dataset has lost its mount, or merely lacks a file. Opening the file fails
// with "no such file" in both cases. But a lost mount is the machine's fault, and must not make
// every sample a bad one.
class MountWatch {
 public:
  // Notes the folders of these files, and the device that each folder is on. The files should be a
  // selection from all over one tree of folders, so call this once for each tree. URLs are ignored.
  void add(const std::vector<std::string>& files);

  // Throws MachineError if the folder at the top of a tree has gone or is empty, or if any noted
  // folder is now on another device.
  void check() const;

 private:
  std::vector<std::string> roots_;
  std::map<std::string, dev_t> devices_;  // By folder.
};

}  // namespace headrace
