#pragma once

#include <cstdint>

// Every limit here is listed in docs/pipeline-files.md, docs/datasets.md, docs/video.md or
// docs/cluster.md.
namespace headrace::limits {

inline constexpr int kRank = 8;
inline constexpr std::int64_t kBatchSize = 1 << 20;
inline constexpr std::int64_t kRanks = 1 << 20;
inline constexpr std::int64_t kThreads = 1024;
inline constexpr std::int64_t kVertices = 10'000;
inline constexpr std::int64_t kCounters = 256;
inline constexpr int kBranchDepth = 200;
inline constexpr int kFormulaParts = 1000;
inline constexpr int kFormulaInputs = 64;
inline constexpr std::int64_t kSamples = std::int64_t{1} << 56;
inline constexpr std::int64_t kImageSide = 1 << 20;
inline constexpr std::int64_t kImagePixels = 200'000'000;
inline constexpr std::int64_t kSampleFileBytes = std::int64_t{1} << 30;
inline constexpr std::int64_t kFileListBytes = std::int64_t{32} << 30;
inline constexpr std::int64_t kShards = 1'000'000;
inline constexpr std::int64_t kShardMembers = 100'000'000;
inline constexpr std::int64_t kUnpackedShardBytes = std::int64_t{64} << 30;
inline constexpr std::int64_t kParquetFooterBytes = 256 << 20;
inline constexpr std::int64_t kParquetColumns = 1'000'000;
inline constexpr std::int64_t kParquetBlockBytes = std::int64_t{2} << 30;
inline constexpr std::int64_t kAnnotationBytes = (std::int64_t{4} << 30) - 1;
inline constexpr std::int64_t kAudioSamples = 1'000'000'000;
inline constexpr std::int64_t kVideoPixels = std::int64_t{1} << 26;  // Of one frame.
inline constexpr std::int64_t kVideoPackets = 10'000'000;
inline constexpr std::int64_t kClipFrames = 100'000;
inline constexpr std::int64_t kPipelineFileBytes = std::int64_t{16} << 20;
inline constexpr std::int64_t kPipelineValues = 2'000'000;
inline constexpr std::int64_t kTensorBytes = std::int64_t{16} << 30;

inline constexpr std::int64_t kClusterNodes = 4096;
inline constexpr int kParts = 32;
inline constexpr std::int64_t kMessageBytes = std::int64_t{64} << 20;
inline constexpr std::int64_t kFramePayloadBytes = std::int64_t{2} << 30;
inline constexpr std::int64_t kStepsPerGraph = 256;
inline constexpr std::int64_t kGraphsPerNode = 1024;
inline constexpr std::int64_t kJobsPerNode = 16;
inline constexpr std::int64_t kHandshakesPerNode = 256;
inline constexpr std::int64_t kConnectionsPerNode = 2048;

}  // namespace headrace::limits
