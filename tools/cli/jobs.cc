#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "core/system/log.h"
#include "core/system/text.h"
#include "graph/passes/partition.h"
#include "graph/serialize.h"
#include "tools/cli/cluster_commands.h"
#include "tools/cli/contacts.h"

namespace headrace::cli {
namespace {

constexpr std::chrono::milliseconds kWaitInterval(100);

std::string problems_of(const std::vector<Contact>& contacts) {
  std::string text;
  for (const Contact& contact : contacts) text += contact.client ? "" : "; " + contact.problem;
  return text;
}

int wait_for_job(net::NodeClient& node, const std::string& id) {
  for (;; std::this_thread::sleep_for(kWaitInterval)) {
    const std::vector<net::JobStatus> jobs = node.status().jobs;
    const auto job = std::ranges::find(jobs, id, &net::JobStatus::id);
    if (job == jobs.end()) throw Error("the node no longer remembers job " + id);
    if (job->state == "running") continue;
    if (job->state == "failed") throw Error(job->error);
    log_info(fmt::format("job {} {}: {} samples, {} passed over", id, job->state, job->samples,
                         job->skipped));
    return job->state == "done" ? 0 : 1;
  }
}

using Json = nlohmann::ordered_json;

void add_to_report(const Contact& contact, Json& report) {
  Json& entry =
      report["nodes"].emplace_back(Json{{"address", contact.name}, {"state", "unreachable"}});
  try {
    if (!contact.client) throw Error(contact.problem);
    const net::Status status = contact.client->status();
    const net::Hello& node = contact.client->node();
    entry.update({{"state", status.is_draining ? "draining" : "up"},
                  {"threads", node.threads},
                  {"gpus", node.gpus},
                  {"labels", node.labels},
                  {"graphs", status.graphs},
                  {"steps", status.steps_running},
                  {"samples", status.samples_total},
                  {"samples_per_second", status.samples_per_second},
                  {"busy_seconds", status.busy_seconds},
                  {"bytes_in_use", status.bytes_in_use}});
    for (const net::JobStatus& job : status.jobs) {
      report["jobs"].push_back({{"id", job.id},
                                {"name", job.name},
                                {"node", contact.name},
                                {"state", job.state},
                                {"progress", job.progress},
                                {"samples", job.samples},
                                {"skipped", job.skipped},
                                {"samples_per_second", job.samples_per_second},
                                {"verdict", job.verdict},
                                {"error", job.error}});
    }
  } catch (const Error& error) {
    entry["error"] = error.what();
  }
}

void print_report(const Json& report) {
  const auto text = [](const Json& entry, const char* key) {
    return printable(entry.value(key, ""));
  };
  fmt::print("{:<24}{:<13}{:>7}{:>6}{:>8}{:>11}{:>8}  LABELS\n", "NODE", "STATE", "THREADS", "GPUS",
             "GRAPHS", "SAMPLES/S", "MB");
  for (const Json& node : report["nodes"]) {
    fmt::print("{:<24}{:<13}", text(node, "address"), text(node, "state"));
    if (node.contains("error")) {
      fmt::print("{}\n", text(node, "error"));
      continue;
    }
    fmt::print("{:>7}{:>6}{:>8}{:>11.0f}{:>8.0f}  {}\n", node.value("threads", 0),
               node.value("gpus", 0), node.value("graphs", 0),
               node.value("samples_per_second", 0.0), node.value("bytes_in_use", 0.0) / 1e6,
               printable(fmt::format(
                   "{}", fmt::join(node["labels"].get<std::vector<std::string>>(), ","))));
  }
  if (!report["jobs"].empty())
    fmt::print("\n{:<10}{:<11}{:>8}{:>12}{:>11}  {:<24}PIPELINE\n", "JOB", "STATE", "PROGRESS",
               "SAMPLES", "SAMPLES/S", "NODE");
  for (const Json& job : report["jobs"]) {
    fmt::print("{:<10}{:<11}{:>7.0f}%{:>12.0f}{:>11.0f}  {:<24}{}\n", text(job, "id"),
               text(job, "state"), 100 * job.value("progress", 0.0), job.value("samples", 0.0),
               job.value("samples_per_second", 0.0), text(job, "node"), text(job, "name"));
    const std::string remark = text(job, text(job, "error").empty() ? "verdict" : "error");
    if (!remark.empty()) fmt::print("  {}\n", remark);
  }
}

}  // namespace

int submit(const PipelineRequest& pipeline, bool wait) {
  const Registry& registry = pipeline.registry;
  const RunOptions& options = pipeline.options;
  Graph graph = pipeline.load();
  const Plan plan = pipeline.plan(graph);
  anchor_paths(graph, registry.schemas());
  const bool needs_gpu =
      std::ranges::any_of(plan.stages, [](const Stage& stage) { return stage.stream.has_value(); });

  const std::vector<Contact> contacts = contact_nodes(options.cluster);
  const auto host = std::ranges::find_if(contacts, [&](const Contact& contact) {
    return contact.client && (!needs_gpu || contact.client->node().gpus > 0);
  });
  if (host == contacts.end())
    throw Error(fmt::format("no node{} can take the job{}", needs_gpu ? " with a GPU" : "",
                            problems_of(contacts)));
  const std::string id = host->client->submit(
      {pipeline.path, serialize(graph), options.optimize, net::spell_out(options.cluster.nodes),
       options.epochs.value(), static_cast<std::uint8_t>(options.on_error), options.max_errors,
       options.cluster.audit_share});
  fmt::print("{}\n", id);
  std::fflush(stdout);
  return wait ? wait_for_job(*host->client, id) : 0;
}

int show_status(const ClusterOptions& cluster, bool as_json) {
  Json report = {{"nodes", Json::array()}, {"jobs", Json::array()}};
  for (const Contact& contact : contact_nodes(cluster)) add_to_report(contact, report);
  if (as_json) {
    fmt::print("{}\n", report.dump(-1, ' ', false, Json::error_handler_t::replace));
  } else {
    print_report(report);
  }
  return std::ranges::any_of(report["nodes"],
                             [](const Json& node) { return node.contains("error"); })
             ? 1
             : 0;
}

void cancel(const ClusterOptions& cluster, const std::string& job_id) {
  const std::vector<Contact> contacts = contact_nodes(cluster);
  for (const Contact& contact : contacts) {
    if (!contact.client) continue;
    try {
      contact.client->cancel(job_id);
      return fmt::print("cancelled {}\n", printable(job_id));
    } catch (const net::RefusalError& error) {
      if (error.cause() != net::Refusal::Cause::unknown_job) throw;
    }
  }
  throw Error(fmt::format("no node has a job '{}'{}", job_id, problems_of(contacts)));
}

}  // namespace headrace::cli
