headrace_library(operators
  SOURCES basic.cc callbacks.cc declared_spec.cc plugin.cc random.cc registry.cc remote.cc
          sample_context.cc schema_parts.cc stage_runner.cc
          audio/power_spectrum.cc audio/sampling.cc audio/spectrum.cc
          codecs/audio_decoder.cc codecs/bmp_decoder.cc codecs/file_decoder.cc
          codecs/image_decoder.cc codecs/jpeg_decoder.cc codecs/jpeg_encoder.cc
          codecs/png_decoder.cc codecs/png_encoder.cc codecs/pnm_decoder.cc codecs/tiff_decoder.cc
          codecs/webp_decoder.cc codecs/window_file.cc
          expression/compile.cc expression/evaluate.cc expression/expression.cc
          expression/input_reader.cc expression/subscript.cc
          image/blur.cc image/color.cc image/crop.cc image/decode.cc image/encode.cc
          image/enhance.cc image/image_operator.cc image/image_view.cc image/mixing.cc
          image/policies.cc image/random_window.cc image/recipe.cc image/resample.cc image/resize.cc
          image/simd_kernels.cc image/taps.cc image/warp.cc image/write_pixels.cc
          jpeg/bits.cc jpeg/entropy_decoder.cc jpeg/huffman.cc jpeg/index_cache.cc jpeg/layout.cc
          jpeg/scan.cc jpeg/scan_reader.cc jpeg/splice.cc
          readers/archive_input.cc readers/coco_annotations.cc readers/coco_reader.cc readers/csv.cc
          readers/example_message.cc readers/file_list.cc readers/file_reader.cc readers/file_set.cc
          readers/folder_scan.cc readers/manifest_reader.cc readers/numpy_reader.cc
          readers/reader.cc readers/shard_set.cc readers/sources.cc readers/tar_format.cc
          readers/tfrecord_format.cc readers/tfrecord_reader.cc readers/webdataset_reader.cc
          storage/disk_cache.cc storage/http.cc storage/location.cc
          storage/patterns.cc storage/s3.cc storage/storage.cc storage/transfer_loop.cc
          sweeps/strided.cc sweeps/submit.cc
          tensor/boxes.cc tensor/canvas.cc tensor/normalize.cc tensor/pointwise.cc
          tensor/reductions.cc tensor/shapes.cc tensor/slice.cc
          writers/shard_writer.cc writers/writers.cc
  PUBLIC headrace::graph
  PRIVATE JPEG::JPEG PNG::PNG PkgConfig::codecs PkgConfig::exif PkgConfig::highway PkgConfig::soxr
          PkgConfig::storage simdjson::simdjson ${CMAKE_DL_LIBS}
          GIF::GIF ZLIB::ZLIB ${UTF8PROC_LIBRARY})
# Nothing reads errno or the floating-point flags, and keeping them would stop the vectorizer.
set_source_files_properties(expression/evaluate.cc image/enhance.cc image/mixing.cc sweeps/submit.cc
  PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
