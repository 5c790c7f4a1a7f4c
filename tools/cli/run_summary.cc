#include "tools/cli/run_summary.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace headrace::cli {

RunSummary::RunSummary(bool with_digest) {
  if (with_digest) digest_.emplace();
}

void RunSummary::add(const StepResult& step) {
  if (digest_) digest_->add(step);
  if (epochs_.empty() || epochs_.back().number != step.epoch) epochs_.push_back({step.epoch});
  stop_clock();
  epochs_.back().samples += step.valid_count;
  samples_ += step.valid_count;
  ++steps_;
}

void RunSummary::stop_clock() {
  const double elapsed =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  if (!epochs_.empty()) epochs_.back().seconds += elapsed - seconds_;
  seconds_ = elapsed;
}

double RunSummary::samples_per_second() const {
  return samples_ == 0 ? 0 : static_cast<double>(samples_) / seconds_;
}

void RunSummary::print_text(const Pipeline& pipeline) const {
  fmt::print("{} samples in {} steps and {:.2f} s: {:.0f} samples/s\n", samples_, steps_, seconds_,
             samples_per_second());
  if (pipeline.passed_over_count() > 0) {
    fmt::print("passed over {} bad samples, {} times in all\n", pipeline.passed_over().size(),
               pipeline.passed_over_count());
  }
  const auto [hardware, hybrid, cpu, kernels] = pipeline.decode_routes();
  if (hardware + hybrid > 0) {
    fmt::print("decoded by nvJPEG: {} on the hardware engine, {} hybrid\n", hardware, hybrid);
  }
  if (kernels + cpu > 0) {
    fmt::print("decoded for the GPU: {} by its kernels, {} on the CPU\n", kernels, cpu);
  }
  if (digest_) fmt::print("digest {}\n", digest_->hex());
}

void RunSummary::print_json(const Pipeline& pipeline) const {
  using Json = nlohmann::ordered_json;
  Json summary = {{"samples", samples_},     {"skipped", pipeline.passed_over_count()},
                  {"steps", steps_},         {"seconds", seconds_},
                  {"epochs", Json::array()}, {"bad_samples", Json::array()}};
  for (const Epoch& epoch : epochs_)
    summary["epochs"].push_back({{"samples", epoch.samples}, {"seconds", epoch.seconds}});
  for (const PassedOver& sample : pipeline.passed_over()) {
    summary["bad_samples"].push_back({{"sample", sample.sample_id}, {"error", sample.message}});
  }
  const auto [hardware, hybrid, cpu, kernels] = pipeline.decode_routes();
  summary["gpu_decodes"] = {
      {"kernels", kernels}, {"hardware", hardware}, {"hybrid", hybrid}, {"cpu", cpu}};
  summary["profile"] = Json::parse(to_json(pipeline.profile()));
  if (digest_) summary["digest"] = digest_->hex();
  // File names need not be UTF-8.
  fmt::print("{}\n", summary.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace headrace::cli
