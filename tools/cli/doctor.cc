#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/system/machine.h"
#include "core/system/text.h"
#include "core/version.h"
#include "formats/codec_versions.h"
#include "gpu/cards.h"
#include "kernels/image/simd_kernels.h"
#include "operators/provenance.h"
#include "storage/remote/trust.h"
#include "tools/cli/commands.h"
#include "tools/cli/contacts.h"

namespace headrace::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kGib = std::int64_t{1} << 30;

// A warning is about what only some jobs need. A problem is about what the user has asked for, or
// what any job may need.
struct Report {
  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<std::string> warnings;
  std::vector<std::string> problems;

  void add(std::string name, std::string value) {
    facts.emplace_back(std::move(name), std::move(value));
  }
};

std::string in_gib(std::uintmax_t bytes) {
  return fmt::format("{:.1f} GiB", static_cast<double>(bytes) / kGib);
}

// From the first line of the form `KEY: VALUE` or `KEY="VALUE"`.
std::string value_in(const fs::path& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (!line.starts_with(key)) continue;
    std::erase(line, '"');
    return std::string(trim(std::string_view(line).substr(line.find_first_of(":=") + 1)));
  }
  return "unknown";
}

void add_versions(const DoctorRequest& request, Report& report) {
  utsname kernel{};
  uname(&kernel);
  report.add("Headrace", fmt::format("{}, built by compiler {}", kVersion, __VERSION__));
  if (!request.python.empty()) report.add("Python", request.python);
  report.add("System",
             fmt::format("{}, Linux {} on {}, {}", value_in("/etc/os-release", "PRETTY_NAME"),
                         kernel.release, kernel.machine, c_library_version()));
  report.add("Libraries", fmt::format("{}", fmt::join(library_versions(), "; ")));
}

void add_video(const DoctorRequest& /*request*/, Report& report) {
  try {
    expect_ffmpeg_decoders();
    report.add("Video", "FFmpeg has all decoders");
  } catch (const MachineError& error) {
    report.warnings.emplace_back(error.what());
  }
}

void add_processor(const DoctorRequest& /*request*/, Report& report) {
  const int cores = available_cores();
  const long all = sysconf(_SC_NPROCESSORS_ONLN);
  report.add("CPU", fmt::format("{}; may use {} of {} cores",
                                value_in("/proc/cpuinfo", "model name"), cores, all));
  report.add("Instruction set", fmt::format("{}, of {}", simd::active_target(),
                                            fmt::join(simd::available_targets(), " ")));
  if (cores == 1 && all > 1) {
    report.warnings.emplace_back(
        "only one core may be used; look at taskset, the container's CPU limit and Slurm's "
        "--cpus-per-task");
  }
}

rlim_t soft_limit(auto resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

void add_memory(const DoctorRequest& /*request*/, Report& report) {
  const std::int64_t bytes = available_memory_bytes();
  report.add("Memory", fmt::format("may use {} of {}", in_gib(bytes),
                                   in_gib(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))));
  if (bytes < kGib)
    report.warnings.emplace_back("less than 1 GiB of memory may be used; large batches will fail");
  if (const rlim_t space = soft_limit(RLIMIT_AS); space != RLIM_INFINITY) {
    report.warnings.push_back(fmt::format(
        "`ulimit -v` allows {} of address space; threads and CUDA reserve far more than they use",
        in_gib(space)));
  }
  // Headrace's workers share memory without it, so this matters only for the rest of a trainer.
  std::error_code error;
  const fs::space_info shared = fs::space("/dev/shm", error);
  report.add("Shared memory",
             error ? "no /dev/shm" : in_gib(shared.available) + " free in /dev/shm");
  if (error || shared.available < kGib / 2) {
    report.warnings.emplace_back(
        "/dev/shm is small; Headrace does without it, but PyTorch's own loader and NCCL do not "
        "(docker run --shm-size)");
  }
}

// The command has raised its own limit by now. A Python program keeps the one that it inherits.
void add_descriptors(const DoctorRequest& request, Report& report) {
  constexpr std::uint64_t kUsualLimit = 1024;
  report.add("Descriptors", fmt::format("{}, and may be raised to {}", request.descriptors,
                                        soft_limit(RLIMIT_NOFILE)));
  if (request.descriptors < kUsualLimit)
    report.warnings.emplace_back("few files and connections may be open; raise `ulimit -n`");
}

// It makes no folder, so that it leaves nothing behind that belongs to the wrong user.
void add_cache(const DoctorRequest& request, Report& report) {
  constexpr const char* kLoss =
      "; compressed shards will fail, and indexes will be built again at each start. Set "
      "HEADRACE_CACHE_DIR";
  const fs::path folder = request.cache.with_defaults().folder;
  if (folder.empty()) throw Error(fmt::format("there is no cache folder without HOME{}", kLoss));
  std::error_code error;
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing, error) && existing.has_relative_path())
    existing = existing.parent_path();
  if (!fs::is_directory(existing, error) || access(existing.c_str(), W_OK | X_OK) != 0)
    throw Error(fmt::format("the cache folder {} cannot be written{}", folder.string(), kLoss));
  const std::uintmax_t room = fs::space(existing).available;
  report.add("Cache", fmt::format("{}, with {} free", folder.string(), in_gib(room)));
  if (room < kGib) report.warnings.emplace_back("the cache's disk is nearly full");
}

bool holds_a_certificate(const fs::path& file) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.find("CERTIFICATE-----") != std::string::npos) return true;
  }
  return false;
}

void add_certificates(const DoctorRequest& /*request*/, Report& report) {
  const Trust trust = find_trust();
  std::vector<std::string> places = {trust.file, trust.folder};
  std::erase(places, "");
  report.add("Certificates", places.empty() ? "none" : fmt::to_string(fmt::join(places, ", ")));
  if (places.empty()) report.warnings.push_back(fmt::format("for HTTPS, {}", kNoCertificates));
  if (!trust.file.empty() && !holds_a_certificate(trust.file))
    throw Error(fmt::format("no certificate can be read from {}", trust.file));
  if (!trust.folder.empty() && !fs::is_directory(split(trust.folder, ':').front()))
    throw Error(fmt::format("SSL_CERT_DIR names {}, which is no folder", trust.folder));
}

void add_cards(const DoctorRequest& /*request*/, Report& report) {
  const auto text = [](int cuda) { return fmt::format("{}.{}", cuda / 1000, cuda % 1000 / 10); };
  const gpu::Cards cards = gpu::find_cards();
  report.add("CUDA",
             cards.built_with > 0 ? "built with " + text(cards.built_with) : "not built in");
  const std::string driver = value_in("/proc/driver/nvidia/version", "NVRM version");
  if (cards.driver_allows == 0) {
    const bool has_driver = fs::exists("/proc/driver/nvidia/version");
    report.add("GPU driver", has_driver ? driver : "none");
    if (has_driver) {
      report.warnings.emplace_back(cards.built_with > 0
                                       ? "the driver's libcuda.so.1 is missing, so no GPU is used"
                                       : "this build has no CUDA, so no GPU is used");
    }
    return;
  }
  report.add("GPU driver", fmt::format("for CUDA {}; {}", text(cards.driver_allows), driver));
  if (cards.driver_allows / 1000 < cards.built_with / 1000) {
    report.warnings.push_back(fmt::format("the driver is too old for CUDA {}, so no GPU is used",
                                          cards.built_with / 1000));
  } else if (!cards.problem.empty()) {
    report.warnings.push_back("no GPU can be used: " + cards.problem);
  }
  for (std::size_t index = 0; index < cards.visible.size(); ++index) {
    const gpu::Card& card = cards.visible[index];
    report.add(fmt::format("GPU {}", index),
               fmt::format("{}, sm_{}, {}", card.name, card.capability, in_gib(card.memory_bytes)));
    if (card.capability < cards.least_capability) {
      report.warnings.push_back(
          fmt::format("GPU {} is older than sm_{}, so it cannot run this build's kernels", index,
                      cards.least_capability));
    }
  }
}

std::string only_in(const std::vector<std::string>& these, const std::vector<std::string>& others) {
  std::vector<std::string> rest = these;
  std::erase_if(rest, [&](const std::string& one) { return std::ranges::count(others, one) > 0; });
  return fmt::to_string(fmt::join(rest, "; "));
}

// As a job compares them: the release with its own, and the libraries among the nodes.
void add_nodes(const DoctorRequest& request, Report& report) {
  if (request.cluster.nodes.empty()) return;
  const fs::path key =
      request.cluster.key_file.empty() ? net::ClusterKey::default_path() : request.cluster.key_file;
  if (!fs::exists(key))
    throw Error(
        fmt::format("there is no cluster key at {}; copy the nodes' key there", key.string()));
  const std::vector<Contact> contacts = contact_nodes(request.cluster);
  const Contact* first = nullptr;
  for (const Contact& contact : contacts) {
    const std::string name = "Node " + contact.name;
    if (!contact.client) {
      report.add(name, "cannot be reached");
      report.problems.push_back(contact.problem);
      continue;
    }
    const net::Hello& node = contact.client->node();
    report.add(name,
               fmt::format("Headrace {}, {}, threads {}, GPUs {}{}{}", node.release, node.c_library,
                           node.threads, node.gpus, node.labels.empty() ? "" : ", labels ",
                           fmt::join(node.labels, " ")));
    if (node.release != kVersion) {
      report.problems.push_back(fmt::format("node {} runs Headrace {}, and this is {}",
                                            contact.name, node.release, kVersion));
      continue;
    }
    if (first == nullptr) first = &contact;
    if (const std::string& usual = first->client->node().c_library; node.c_library != usual) {
      report.warnings.push_back(fmt::format(
          "node {} has {}, and node {} has {}; results in float64 may differ in their last bits, "
          "which would fail an audit",
          contact.name, node.c_library, first->name, usual));
    }
    const std::vector<std::string>& usual = first->client->node().libraries;
    if (node.libraries != usual) {
      report.problems.push_back(fmt::format("node {} has other libraries ({}) than node {} ({})",
                                            contact.name, only_in(node.libraries, usual),
                                            first->name, only_in(usual, node.libraries)));
    }
  }
}

void print_findings(const Report& report) {
  for (const auto& [name, value] : report.facts)
    fmt::print("{:<16} {}\n", printable(name), printable(value));
  fmt::print("\n");
  for (const std::string& text : report.warnings) fmt::print("Warning: {}\n", printable(text));
  for (const std::string& text : report.problems) fmt::print("Problem: {}\n", printable(text));
  if (report.warnings.empty() && report.problems.empty()) fmt::print("No problems found.\n");
}

void print_as_json(const Report& report) {
  using Json = nlohmann::ordered_json;
  Json all = {
      {"facts", Json::object()}, {"warnings", report.warnings}, {"problems", report.problems}};
  for (const auto& [name, value] : report.facts) all["facts"][name] = value;
  fmt::print("{}\n", all.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

int doctor(const DoctorRequest& request) {
  Report report;
  for (const auto add : {add_versions, add_video, add_processor, add_memory, add_descriptors,
                         add_cache, add_certificates, add_cards, add_nodes}) {
    try {
      add(request, report);
    } catch (const std::exception& error) {
      report.problems.emplace_back(error.what());
    }
  }
  request.json ? print_as_json(report) : print_findings(report);
  return report.problems.empty() ? 0 : 1;
}

}  // namespace headrace::cli
