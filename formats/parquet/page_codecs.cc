#include "formats/parquet/page_codecs.h"

#include <brotli/decode.h>
#include <fmt/format.h>
#include <lz4.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include <array>

#include "core/error.h"
#include "formats/parquet/metadata.h"

namespace headrace::parquet {
namespace {

using Unpacked = std::span<char>;

bool unpack_snappy(std::string_view packed, Unpacked unpacked) {
  std::size_t size = unpacked.size();
  return snappy_uncompress(packed.data(), packed.size(), unpacked.data(), &size) == SNAPPY_OK &&
         size == unpacked.size();
}

bool unpack_gzip(std::string_view packed, Unpacked unpacked) {
  constexpr int kGzipOrZlib = 32 + MAX_WBITS;
  z_stream stream{};
  if (inflateInit2(&stream, kGzipOrZlib) != Z_OK) throw MachineError("zlib is out of memory");
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = packed.size();
  stream.next_out = reinterpret_cast<Bytef*>(unpacked.data());
  stream.avail_out = unpacked.size();
  int status = inflate(&stream, Z_FINISH);
  // A page may have several members.
  while (status == Z_STREAM_END && stream.avail_out > 0 && inflateReset(&stream) == Z_OK)
    status = inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  if (status == Z_MEM_ERROR) throw MachineError("zlib is out of memory");
  return status == Z_STREAM_END && stream.avail_out == 0;
}

bool unpack_brotli(std::string_view packed, Unpacked unpacked) {
  std::size_t size = unpacked.size();
  return BrotliDecoderDecompress(
             packed.size(), reinterpret_cast<const std::uint8_t*>(packed.data()), &size,
             reinterpret_cast<std::uint8_t*>(unpacked.data())) == BROTLI_DECODER_RESULT_SUCCESS &&
         size == unpacked.size();
}

bool unpack_zstd(std::string_view packed, Unpacked unpacked) {
  return ZSTD_decompress(unpacked.data(), unpacked.size(), packed.data(), packed.size()) ==
         unpacked.size();
}

bool unpack_lz4(std::string_view packed, Unpacked unpacked) {
  return LZ4_decompress_safe(packed.data(), unpacked.data(), static_cast<int>(packed.size()),
                             static_cast<int>(unpacked.size())) == std::ssize(unpacked);
}

struct Codec {
  const char* name;
  bool (*unpack)(std::string_view, Unpacked);
};

constexpr std::array<Codec, 8> kCodecs = {{{"UNCOMPRESSED", nullptr},
                                           {"SNAPPY", unpack_snappy},
                                           {"GZIP", unpack_gzip},
                                           {"LZO", nullptr},
                                           {"BROTLI", unpack_brotli},
                                           {"LZ4 with Hadoop's framing", nullptr},
                                           {"ZSTD", unpack_zstd},
                                           {"LZ4_RAW", unpack_lz4}}};

}  // namespace

void check_codec(std::int32_t codec) {
  const bool is_known = codec < std::ssize(kCodecs);
  if (codec == kUncompressed || (is_known && kCodecs.at(codec).unpack != nullptr)) return;
  throw SampleError(fmt::format("it uses the codec {}, which is not supported",
                                is_known ? kCodecs.at(codec).name : std::to_string(codec)));
}

void unpack_page(std::int32_t codec, std::string_view packed, Unpacked unpacked) {
  check_codec(codec);
  // Some writers store nothing at all for a page that has only nulls.
  if (unpacked.empty() || kCodecs.at(codec).unpack(packed, unpacked)) return;
  refuse_damage(fmt::format("a page is not valid {}", kCodecs.at(codec).name));
}

}  // namespace headrace::parquet
