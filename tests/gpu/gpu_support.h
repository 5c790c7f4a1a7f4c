#pragma once

#include "formats/image/image_encoder.h"
#include "tests/gpu/simulated_gpu.h"
#include "tests/support/support.h"
#include "tools/demo/synthetic_image.h"

namespace headrace::test {

// Parameters: `decode` and `finish` are devices, and `decoder` is the GPU's.
inline Graph recipe(const Settings& settings) {
  return parse(R"(batch_size: 4
params: {decode: cpu, finish: cpu, decoder: exact, count: 12, side: 24}
ops:
  in: {op: external_source, dtype: uint8, ndim: 1, count: ${count}}
  photo: {op: decoders.image, inputs: [in], device: ${decode}, gpu_decoder: ${decoder}}
  window: {op: random_resized_crop, inputs: [photo], size: ${side}}
  coin: {op: random.coin_flip}
  image: {op: crop_mirror_normalize, inputs: [window], mirror: {from: coin}, device: ${finish}}
outputs: {image: image})",
               settings);
}

inline Graph all_on_gpu(const char* decoder = "exact") {
  return recipe({{"decode", "gpu"}, {"finish", "gpu"}, {"decoder", decoder}});
}

inline std::vector<Tensor> twelve_jpegs(const JpegOptions& options = {}) {
  std::vector<Tensor> files(12);
  for (int index = 0; index < 12; ++index)
    files[index] =
        bytes_of(encode_jpeg(synthetic_image(index, 90 + 7 * index, 140 - 5 * index), options));
  return files;
}

inline RunOptions on(std::shared_ptr<gpu::Accelerator> accelerator, RunOptions options) {
  options.accelerator = std::move(accelerator);
  return options;
}

inline std::vector<StepResult> drain_to_host(Pipeline& pipeline) {
  std::vector<StepResult> steps;
  for (const StepResult& step : pipeline) steps.push_back(pipeline.to_host(step));
  return steps;
}

}  // namespace headrace::test
