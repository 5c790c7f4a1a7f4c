#include "formats/records/record_table.h"

#include "core/binary/capnp_message.h"
#include "core/hash.h"
#include "core/limits.h"
#include "formats/records/record_table.capnp.h"
#include "formats/records/row_codec.h"

namespace headrace {
namespace {

constexpr Envelope kCatalogEnvelope{"\x89HRCATAL", "catalog", 1};
constexpr Envelope kPageEnvelope{"\x89HRTABLE", "page of a table", 1};
constexpr std::int64_t kUsualPageBytes = 4000;
constexpr std::int64_t kLargestPageBytes = 256 << 20;

template <typename T>
kj::ArrayPtr<const T> as_list(const std::vector<T>& values) {
  return kj::arrayPtr(values.data(), values.size());
}

template <typename T>
std::vector<T> to_vector(typename capnp::List<T>::Reader list) {
  std::vector<T> values(list.size());
  for (unsigned index = 0; index < values.size(); ++index) values[index] = list[index];
  return values;
}

void write_summary(const ShardSummary& summary, stored::ShardSummary::Builder out) {
  out.setIdentity(summary.identity);
  out.setSizeBytes(summary.size_bytes);
  out.setVersion(as_data(summary.version));
  out.setCompanionVersion(as_data(summary.companion_version));
  out.setHeadHash(summary.head_hash);
  out.setIsPacked(summary.is_packed);
  out.setRowCount(summary.row_count);
  out.setRowsPerPage(summary.rows_per_page);
  out.setPageBytes(summary.page_bytes);
  out.setTableHash(summary.table_hash);
  out.setFingerprint(as_data(summary.fingerprint));
  out.setLeftOut(as_data(summary.left_out));
  out.setFindings(as_data(summary.findings));
  out.setExtents(as_list(summary.extents));
  out.setBlockRows(as_list(summary.block_rows));
  out.setDecodedBytes(summary.decoded_bytes);
  out.setLengths(as_list(summary.lengths));
}

ShardSummary read_summary(stored::ShardSummary::Reader in) {
  ShardSummary summary{.identity = in.getIdentity(),
                       .size_bytes = in.getSizeBytes(),
                       .version = to_string(in.getVersion()),
                       .companion_version = to_string(in.getCompanionVersion()),
                       .head_hash = in.getHeadHash(),
                       .is_packed = in.getIsPacked(),
                       .row_count = in.getRowCount(),
                       .rows_per_page = in.getRowsPerPage(),
                       .page_bytes = in.getPageBytes(),
                       .table_hash = in.getTableHash(),
                       .fingerprint = to_string(in.getFingerprint()),
                       .left_out = to_string(in.getLeftOut()),
                       .findings = to_string(in.getFindings()),
                       .extents = to_vector<std::int64_t>(in.getExtents()),
                       .block_rows = to_vector<std::int64_t>(in.getBlockRows()),
                       .decoded_bytes = in.getDecodedBytes(),
                       .lengths = to_vector<float>(in.getLengths())};
  if (summary.row_count < 0 || summary.row_count > limits::kShardMembers ||
      summary.rows_per_page < 1 || summary.rows_per_page > kUsualPageBytes ||
      summary.page_bytes < 0 || summary.page_bytes > 2 * kLargestPageBytes ||
      (!summary.extents.empty() && std::ssize(summary.extents) != summary.row_count))
    throw Error("its table has an impossible shape");
  return summary;
}

}  // namespace

std::string Catalog::serialize() const {
  return write_message<stored::Catalog>(kCatalogEnvelope, [&](stored::Catalog::Builder out) {
    auto list = out.initShards(shards.size());
    for (unsigned index = 0; index < shards.size(); ++index)
      write_summary(shards[index], list[index]);
    auto cuts = out.initListingCuts(listing_cuts.size());
    for (unsigned index = 0; index < listing_cuts.size(); ++index)
      cuts.set(index, as_data(listing_cuts[index]));
  });
}

std::optional<Catalog> Catalog::parse(std::string_view file) {
  return read_cached_message<stored::Catalog>(kCatalogEnvelope, file,
                                              [](stored::Catalog::Reader in) {
                                                if (in.getShards().size() > limits::kShards)
                                                  throw Error("it has too many shards");
                                                Catalog catalog;
                                                catalog.shards.reserve(in.getShards().size());
                                                for (const auto shard : in.getShards())
                                                  catalog.shards.push_back(read_summary(shard));
                                                for (const auto cut : in.getListingCuts())
                                                  catalog.listing_cuts.push_back(to_string(cut));
                                                return catalog;
                                              });
}

std::string write_table(std::vector<std::string> rows, ShardSummary& summary) {
  Hasher hasher;
  std::int64_t bytes = 0;
  for (const std::string& row : rows) {
    hasher.add_text(row);
    bytes += std::ssize(row) + 2;
  }
  summary.row_count = std::ssize(rows);
  summary.table_hash = hash64(hasher.hex());
  summary.rows_per_page =
      std::max<std::int64_t>(1, kUsualPageBytes * std::ssize(rows) / (bytes + 1));
  std::vector<RowWriter> pages((rows.size() + summary.rows_per_page - 1) / summary.rows_per_page);
  std::size_t longest = 0;
  for (std::size_t index = 0; index < rows.size(); ++index)
    longest = std::max(longest, pages[index / summary.rows_per_page]
                                    .add_text(std::string(std::move(rows[index])))
                                    .bytes.size());
  if (longest > kLargestPageBytes) throw Error("a row of its index would have over 256 MiB");
  std::string file;
  for (std::int64_t number = 0; RowWriter & page : pages) {
    page.bytes.resize(longest);
    file += write_message<stored::TablePage>(kPageEnvelope, [&](stored::TablePage::Builder out) {
      out.setTableHash(summary.table_hash);
      out.setNumber(number++);
      out.setRows(as_data(page.bytes));
    });
    page = {};
  }
  summary.page_bytes = pages.empty() ? 0 : std::ssize(file) / std::ssize(pages);
  return file;
}

std::optional<TablePage> TablePage::parse(std::string_view bytes, const ShardSummary& summary,
                                          std::int64_t number) {
  return read_cached_message<stored::TablePage>(
      kPageEnvelope, bytes, [&](stored::TablePage::Reader in) {
        if (in.getTableHash() != summary.table_hash || in.getNumber() != number)
          throw Error("it is another page");
        TablePage page;
        page.bytes_ = to_string(in.getRows());
        page.rows_.resize(
            std::min(summary.rows_per_page, summary.row_count - number * summary.rows_per_page));
        RowReader rows(page.bytes_);
        for (auto& place : page.rows_) {
          const std::string_view row = rows.text();
          place = {row.data() - page.bytes_.data(), row.size()};
        }
        return page;
      });
}

}  // namespace headrace
