headrace_library(operators
  SOURCES basic.cc callbacks.cc declared_spec.cc random.cc registry.cc remote.cc sample_context.cc
          stage_runner.cc
          codecs/image_decoder.cc codecs/jpeg_decoder.cc codecs/jpeg_encoder.cc
          codecs/png_decoder.cc codecs/png_encoder.cc
          expression/compile.cc expression/evaluate.cc expression/expression.cc
          expression/input_reader.cc expression/subscript.cc
          image/crop.cc image/decode.cc image/image_operator.cc image/image_view.cc image/recipe.cc
          image/resample.cc image/resize.cc image/simd_kernels.cc image/taps.cc
          image/random_window.cc image/write_pixels.cc
          readers/file_list.cc readers/file_reader.cc readers/folder_scan.cc readers/sources.cc
          writers/shard_writer.cc writers/writers.cc
  PUBLIC headrace::graph
  PRIVATE JPEG::JPEG PNG::PNG PkgConfig::exif PkgConfig::highway)
# Nothing reads errno or the floating-point flags, and keeping them would stop the vectorizer.
set_source_files_properties(expression/evaluate.cc PROPERTIES
  COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
