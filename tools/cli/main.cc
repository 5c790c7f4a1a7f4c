#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdio>

#include "core/limits.h"
#include "core/system/log.h"
#include "core/system/text.h"
#include "core/version.h"
#include "kernels/image/simd_kernels.h"
#include "tools/cli/cluster_commands.h"
#include "tools/cli/commands.h"

namespace headrace::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadDefinition = 2;

// CLI11 would read 010 as octal, and wrap or clamp what does not fit.
template <typename T, typename Store>
void add_number(CLI::App& command, const std::string& flag, T least, T most, const Store& store,
                const std::string& help) {
  const auto parse = [=](const std::string& text) {
    const auto number = parse_number<T>(text);
    if (!number || *number < least || *number > most) {
      throw CLI::ValidationError(
          flag, fmt::format("needs a whole number from {} to {}, not '{}'", least, most, text));
    }
    store(*number);
  };
  command.add_option_function<std::string>(flag, parse, help)->type_name("N");
}

template <typename T>
void add_number(CLI::App& command, const std::string& flag, std::optional<T>& target,
                std::type_identity_t<T> least, std::type_identity_t<T> most,
                const std::string& help) {
  add_number<T>(
      command, flag, least, most, [&target](T number) { target = number; }, help);
}

// `names` are in the order of the enum.
template <typename Enum>
void add_choice(CLI::App& command, const std::string& flag, Enum& target,
                const std::vector<std::string>& names, const std::string& help) {
  const auto parse = [=, &target](const std::string& text) {
    const auto found = std::ranges::find(names, lowercase(text));
    if (found == names.end())
      throw CLI::ValidationError(flag,
                                 fmt::format("cannot be '{}'{}", text, suggestion(text, names)));
    target = static_cast<Enum>(found - names.begin());
  };
  command.add_option_function<std::string>(flag, parse, help)
      ->type_name(fmt::format("{}", fmt::join(names, "|")));
}

RankShare parse_shard(const std::string& text) {
  const std::size_t slash = text.find('/');
  const auto rank = parse_number<std::int64_t>(text.substr(0, slash));
  const auto world = parse_number<std::int64_t>(text.substr(slash + 1));
  if (slash == std::string::npos || !rank || !world) {
    throw CLI::ValidationError("--shard",
                               fmt::format("needs RANK/WORLD, such as 0/8, not '{}'", text));
  }
  return {*rank, *world};
}

CLI::Option* add_list(CLI::App& command, const std::string& flag, auto& target,
                      const std::string& help) {
  return command.add_option(flag, target, help)->allow_extra_args(false)->take_all();
}

void add_key_file(CLI::App& command, std::filesystem::path& target) {
  command
      .add_option("--key-file", target, "The cluster key (default: ~/.config/headrace/cluster.key)")
      ->type_name("FILE");
}

void add_cluster_flags(CLI::App& command, ClusterOptions& cluster) {
  add_list(command, "--nodes", cluster.nodes, "Addresses of nodes, separated by commas, or @FILE")
      ->type_name("HOST:PORT,...");
  add_key_file(command, cluster.key_file);
}

CLI::App& add_cluster_command(CLI::App& app, const char* name, const char* help,
                              ClusterOptions& cluster) {
  CLI::App& command = *app.add_subcommand(name, help);
  add_cluster_flags(command, cluster);
  command.get_option("--nodes")->required();
  return command;
}

void add_plugins(CLI::App& command, Registry& registry) {
  const auto load = [&registry](const std::vector<std::string>& paths) {
    for (const std::string& path : paths) registry.load_plugin(path);
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--plugin", load, "A shared library of more operators; repeatable")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->take_all();
}

CLI::App& add_pipeline_command(CLI::App& app, const char* name, const char* help,
                               PipelineRequest& pipeline) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("PIPELINE", pipeline.path, "A pipeline file or a serialized graph")
      ->required();
  add_list(command, "--set", pipeline.settings, "Gives a parameter of the file a value")
      ->type_name("NAME=VALUE");
  add_number(command, "--batch-size", pipeline.batch_size, 1, limits::kBatchSize,
             "Samples per step and rank");
  add_number(command, "--seed", pipeline.seed, 0, UINT64_MAX, "Replaces the file's seed");
  command.add_flag_callback(
      "--no-optimize", [&] { pipeline.options.optimize = false; }, "Neither merges nor fuses");
  add_cluster_flags(command, pipeline.options.cluster);
  add_plugins(command, pipeline.registry);
  return command;
}

void add_mib(CLI::App& command, const std::string& flag, std::optional<std::int64_t>& bytes,
             std::int64_t least, const std::string& help) {
  add_number<std::int64_t>(
      command, flag, least, INT32_MAX, [&](std::int64_t mib) { bytes = mib << 20; }, help);
}

void add_cache_flags(CLI::App& command, CacheOptions& cache) {
  command.add_option("--cache-dir", cache.folder, "The cache folder (default: ~/.cache/headrace)")
      ->type_name("DIR");
  add_mib(command, "--cache-limit-mib", cache.limit_bytes, 0,
          "For all that the cache holds (default: by the room on its disk)");
  add_mib(command, "--cache-fetched-mib", cache.fetched_bytes, 0,
          "The part of that for bytes from servers (default: 0)");
  add_mib(command, "--cache-crop-index-mib", cache.crop_index_bytes, 0,
          "The part for crop indexes (default: 0, or up to 16 GiB for ranks)");
  add_mib(command, "--crop-index-memory-mib", cache.crop_index_memory_bytes, 0,
          "For crop indexes in memory (default: 1/32 of it)");
}

// `options` are those of a run or of a node.
template <typename Options>
void add_machine_flags(CLI::App& command, Options& options) {
  add_cache_flags(command, options.cache);
  add_number<int>(
      command, "--gpu", 0, INT32_MAX, [&](int index) { options.gpu_index = index; },
      "The GPU to use, as CUDA counts (default: 0)");
  add_number(command, "--threads", options.threads, 1, limits::kThreads,
             "Compute threads (default: one per core)");
}

void add_error_policy(CLI::App& command, RunOptions& options) {
  add_choice(command, "--on-error", options.on_error, {"fail", "skip", "replace"},
             "What to do with a bad sample (default: fail)");
}

void add_job_flags(CLI::App& command, RunOptions& options) {
  add_number(command, "--epochs", options.epochs, 0, INT64_MAX,
             "Epochs from the start of the job (default: 1)");
  add_error_policy(command, options);
  add_number(command, "--max-errors", options.max_errors, 0, INT64_MAX,
             "Bad samples allowed per epoch (default: 1%, at least 100)");
  const auto parse_share = [&](const std::string& text) {
    const std::optional<double> share = parse_number<double>(text);
    if (!share || std::isnan(*share) || *share < 0 || *share > 1)
      throw CLI::ValidationError("--audit-share",
                                 fmt::format("needs a number from 0 to 1, not '{}'", text));
    options.cluster.audit_share = *share;
  };
  command
      .add_option_function<std::string>(
          "--audit-share", parse_share,
          "Of steps, that two nodes compute and compare; 0 for no audits (default: 0.01)")
      ->type_name("X");
}

void add_node_flags(CLI::App& command, ServeRequest& request) {
  NodeOptions& options = request.node;
  const auto add_address = [&](const char* flag, auto& target, const char* help) {
    command
        .add_option_function<std::string>(
            flag, [&target](const std::string& text) { target = net::Address::parse(text); }, help)
        ->type_name("HOST:PORT");
  };
  add_address("--listen", options.listen, "Port 0 picks a free one (default: 127.0.0.1:7410)");
  add_address("--metrics", request.metrics, "Serves /metrics and /healthz there, over plain HTTP");
  add_list(command, "--data-root", options.data_roots,
           "Jobs may read under it; repeatable (default: the working folder)")
      ->type_name("DIR|URL");
  command
      .add_option_function<std::string>(
          "--output-root", [&](const std::string& text) { options.output_root = text; },
          "Jobs may write under it (default: nowhere)")
      ->type_name("DIR");
  add_list(command, "--label", options.labels, "Matches the `place` of operators; repeatable")
      ->type_name("NAME")
      ->delimiter(',');
  add_list(command, "--python-module", options.python.modules,
           "Clients may use the Python in this module or package; repeatable (default: none)")
      ->type_name("NAME")
      ->delimiter(',');
  command
      .add_option(
          "--python", options.python.interpreter,
          "The Python that has those modules and headrace (default: the package's, or python3)")
      ->type_name("PROGRAM");
  command.add_flag("--end-with-stdin", request.ends_with_stdin,
                   "Drains and ends when standard input closes");
  add_key_file(command, options.key_file);
  add_machine_flags(command, options);
  add_mib(command, "--memory-budget-mib", options.memory_budget_bytes, 1,
          "For the steps of all clients (default: 64 per thread, at least 512)");
}

void add_run_flags(CLI::App& command, RunOptions& options, RunRequest& request) {
  add_job_flags(command, options);
  add_number(command, "--steps", options.steps, 0, INT64_MAX,
             "Stops sooner, after this many steps of this run");
  command
      .add_option_function<std::string>(
          "--shard", [&](const std::string& text) { options.shard = parse_shard(text); },
          "This process's share of every step")
      ->type_name("RANK/WORLD");
  add_choice(command, "--last-batch", options.last_batch, {"partial", "pad", "drop"},
             "How an epoch ends (default: partial)");
  add_machine_flags(command, options);
  add_mib(command, "--memory-budget-mib", options.memory_budget_bytes, 1,
          "For steps ahead of the consumer (default: 32 per thread, at least 96; 1024 with a "
          "GPU; up to 2048 with nodes)");
  add_number<int>(
      command, "--node-wait", 0, INT32_MAX,
      [&](int seconds) { options.cluster.wait = std::chrono::seconds(seconds); },
      "Seconds to wait for a step that no node can compute (default: 30)");
  command
      .add_option_function<std::string>("--simd", simd::use_target,
                                        "An instruction set; --version lists them")
      ->type_name("TARGET");
  command
      .add_option("--checkpoint", request.checkpoint_path,
                  "Resumes from it if it exists, and keeps it current")
      ->type_name("FILE");
  command.add_option("--out", request.out_folder, "Writes each sample as DIR/<output>/<count>.npy")
      ->type_name("DIR");
  command.add_flag("--digest", request.digest, "Prints a hash of the whole stream");
  command.add_flag("--profile", request.profile, "Prints where the time went, and what to change");
  command.add_option("--trace", request.trace_path, "Writes a timeline that Perfetto opens")
      ->type_name("FILE");
  command.add_flag("--json", request.json, "Prints the summary as JSON");
}

CLI::App& add_doctor_command(CLI::App& app, DoctorRequest& request) {
  CLI::App& command =
      *app.add_subcommand("doctor", "Describes this machine, and what would go wrong on it");
  add_cluster_flags(command, request.cluster);
  add_cache_flags(command, request.cache);
  command.add_flag("--json", request.json, "Prints it as JSON");
  command.add_option("--python-report", request.python)->group("");  // An empty group hides it.
  return command;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Loads and preprocesses machine-learning data.", "headrace");
  app.option_defaults()->take_last();
  app.set_version_flag("--version", fmt::format("headrace {}\nSIMD targets: {}", kVersion,
                                                fmt::join(simd::available_targets(), " ")));
  app.require_subcommand(0, 1);
  PipelineRequest pipeline;

  RunRequest run_request;
  CLI::App& run_command = add_pipeline_command(app, "run", "Runs a pipeline", pipeline);
  add_run_flags(run_command, pipeline.options, run_request);

  CheckRequest check_request;
  CLI::App& check_command = add_pipeline_command(
      app, "check", "Validates a pipeline, and with --data its dataset", pipeline);
  check_command.add_flag(
      "--data", check_request.reads_data,
      "Also reads the whole dataset, and prints its classes and every bad sample");
  add_machine_flags(check_command, pipeline.options);
  check_command.add_option("--save", check_request.save_path, "Writes the serialized graph")
      ->type_name("FILE");

  CLI::App& index_command = add_pipeline_command(
      app, "index", "Builds the indexes of its shards once, into each reader's index_root",
      pipeline);
  add_machine_flags(index_command, pipeline.options);

  bool as_dot = false;
  CLI::App& explain_command = add_pipeline_command(
      app, "explain", "Shows the plan: stages, fusions and relation groups", pipeline);
  explain_command.add_flag("--dot", as_dot, "Prints it for Graphviz");

  std::string png_path = "preview.png";
  CLI::App& preview_command =
      add_pipeline_command(app, "preview", "Draws the first batch as a contact sheet", pipeline);
  preview_command.add_option("-o,--out", png_path, "The PNG to write (default: preview.png)")
      ->type_name("FILE");
  add_machine_flags(preview_command, pipeline.options);
  add_error_policy(preview_command, pipeline.options);

  ServeRequest serve_request;
  serve_request.node.reports_crashes = true;
  CLI::App& node_command = *app.add_subcommand("node", "Serves as a node of a cluster");
  add_node_flags(node_command, serve_request);
  add_plugins(node_command, pipeline.registry);

  bool waits = false;
  CLI::App& submit_command = add_pipeline_command(
      app, "submit", "Starts a job that lives on a node, and prints its id", pipeline);
  submit_command.get_option("--nodes")->required();
  add_job_flags(submit_command, pipeline.options);
  submit_command.add_flag("--wait", waits, "Waits for the job to end");

  ClusterOptions& cluster = pipeline.options.cluster;
  bool as_json = false;
  CLI::App& status_command =
      add_cluster_command(app, "status", "Shows nodes and their jobs", cluster);
  status_command.add_flag("--json", as_json, "Prints them as JSON");

  std::string job_id;
  CLI::App& cancel_command = add_cluster_command(app, "cancel", "Stops a submitted job", cluster);
  cancel_command.add_option("JOB", job_id, "Its id")->required();

  std::string operator_name;
  bool as_markdown = false;
  CLI::App& ops_command = *app.add_subcommand("ops", "Lists the operators, or describes one");
  CLI::Option* name_option = ops_command.add_option("NAME", operator_name, "An operator");
  ops_command.add_flag("--markdown", as_markdown, "Prints the whole reference")
      ->excludes(name_option);
  add_plugins(ops_command, pipeline.registry);

  DoctorRequest doctor_request;
  CLI::App& doctor_command = add_doctor_command(app, doctor_request);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadDefinition;
  }
  doctor_request.descriptors = raise_descriptor_limit();
  if (doctor_command) return doctor(doctor_request);
  if (submit_command) return submit(pipeline, waits);
  if (status_command) return show_status(cluster, as_json);
  if (cancel_command) cancel(cluster, job_id);
  if (node_command) serve(serve_request, pipeline.registry);
  if (run_command) return run(pipeline, run_request);
  if (check_command) check(pipeline, check_request);
  if (index_command) index(pipeline);
  if (explain_command) explain(pipeline, as_dot);
  if (preview_command) preview(pipeline, png_path);
  if (ops_command && as_markdown) print_operator_reference(pipeline.registry);
  if (ops_command && !as_markdown) describe_operators(pipeline.registry, operator_name);
  if (!app.get_subcommands().empty()) return 0;
  fmt::print(stderr, "{}", app.help());
  return kBadDefinition;
}

}  // namespace
}  // namespace headrace::cli

int main(int argc, char** argv) {
  using namespace headrace;
  try {
    const int status = cli::dispatch(argc, argv);
    if (std::fflush(stdout) != 0) throw Error("cannot write to standard output");
    return status;
  } catch (const GraphError& error) {
    log_error(error.what());
    return cli::kBadDefinition;
  } catch (const std::exception& error) {
    log_error(error.what());
    return cli::kFailure;
  }
}
