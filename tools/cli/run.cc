#include <fmt/format.h>

#include <filesystem>

#include "actors/pipeline.h"
#include "core/file.h"
#include "core/system/log.h"
#include "core/system/stale_drafts.h"
#include "tools/cli/commands.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/run_summary.h"
#include "tools/cli/sample_writer.h"

namespace headrace::cli {
namespace {

Pipeline open_pipeline(const PipelineRequest& pipeline, const RunOptions& options,
                       const RunRequest& request) {
  Graph graph = pipeline.load();
  try {
    return Pipeline(std::move(graph), options, pipeline.registry);
  } catch (const CheckpointError& error) {
    throw CheckpointError(fmt::format("{}: {}; remove the file to start afresh",
                                      request.checkpoint_path.value_or(""), error.what()));
  }
}

void consume(Pipeline& pipeline, const RunOptions& options, const RunRequest& request,
             RunSummary& summary) {
  std::optional<SampleWriter> writer;
  if (request.out_folder) {
    writer.emplace(*request.out_folder, pipeline.plan(), pipeline.checkpoint(),
                   options.resume_from.has_value());
  }
  const auto save = [&] {
    if (writer) writer->reach(pipeline.checkpoint().position);
    if (request.checkpoint_path) pipeline.checkpoint().save(*request.checkpoint_path);
  };
  if (request.checkpoint_path) remove_stale_drafts(*request.checkpoint_path);
  save();  // Finds an unwritable path before any work is done.
  ProgressBar bar(options.epochs);
  for (StepResult& step : pipeline) {
    if (writer || request.digest) step = pipeline.to_host(std::move(step));
    if (writer) writer->write(step);
    summary.add(step);
    save();
    bar.update(step.epoch, pipeline.checkpoint(), summary.samples_per_second());
  }
  summary.stop_clock();  // A GPU finishes its last step after delivering it.
  save();                // The last steps may have been skipped whole.
  if (writer) writer->finish();
}

}  // namespace

int run(const PipelineRequest& pipeline_request, const RunRequest& request) {
  InterruptWatch interrupt;
  RunOptions options = pipeline_request.options;
  if (request.checkpoint_path && std::filesystem::exists(*request.checkpoint_path)) {
    options.resume_from = Checkpoint::load(*request.checkpoint_path);
  }
  if (request.trace_path) {
    write_file(*request.trace_path, "");  // Finds an unwritable path before any work is done.
    options.trace = std::make_shared<Trace>();
  }
  RunSummary summary(request.digest);
  Pipeline pipeline = open_pipeline(pipeline_request, options, request);
  if (pipeline.dataset() == nullptr && !options.steps) {
    throw GraphError(pipeline_request.path +
                     ": the pipeline has no reader, so it never ends; give --steps");
  }
  const InterruptWatch::Subscription subscription(interrupt, [&] { pipeline.cancel(); });
  const auto save_trace = [&] {
    if (request.trace_path) write_file(*request.trace_path, options.trace->to_json());
  };
  try {
    consume(pipeline, options, request, summary);
  } catch (const Error&) {
    save_trace();
    throw;
  }
  save_trace();

  if (interrupt.exit_status() != 0) {
    log_info("interrupted");
  } else if (pipeline.checkpoint().position.epoch >= options.epochs &&
             summary.steps() < options.steps.value_or(1)) {
    log_info(
        fmt::format("the job has reached the end of its {} epoch(s); raise --epochs to go further",
                    options.epochs.value_or(0)));
  }
  if (request.json) {
    summary.print_json(pipeline);
  } else {
    summary.print_text(pipeline);
    if (request.profile) fmt::print("\n{}\n", to_text(pipeline.profile()));
  }
  std::fflush(stdout);  // Before the pipeline's destructor, which an interrupt may cut short.
  return interrupt.exit_status();
}

}  // namespace headrace::cli
