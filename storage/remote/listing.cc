#include "storage/remote/listing.h"

#include <fmt/format.h>

#include <algorithm>
#include <pugixml.hpp>

#include "core/system/parallel.h"
#include "core/system/text.h"
#include "storage/location.h"

namespace headrace {
namespace {

pugi::xml_node fetch_page(HttpRequest request, HttpClient& client, const char* root,
                          pugi::xml_document& document) {
  const std::string folder = request.location;
  request.limit_bytes = kLargestListingPageBytes;
  request.is_listing = true;
  const std::string xml = client.get(std::move(request)).body;
  const pugi::xml_parse_result parsed = document.load_buffer(xml.data(), xml.size());
  if (parsed.status == pugi::status_out_of_memory) throw MachineError(folder + ": out of memory");
  if (!parsed || !document.child(root)) throw Error(folder + ": the server's answer is no listing");
  return document.child(root);
}

// Listings give an ETag with or without its quotes, and headers give it with them.
std::string with_quotes(const std::string& tag) {
  return tag.empty() || tag.ends_with('"') ? tag : '"' + tag + '"';
}

void add_entry(std::string_view key, std::size_t prefix_length, FolderEntry entry,
               std::vector<FolderEntry>& entries) {
  if (key.size() <= prefix_length) return;  // Consoles make such an object to stand for the folder.
  if (entry.is_folder && key.ends_with('/')) key.remove_suffix(1);
  entry.name = key.substr(prefix_length);
  entries.push_back(std::move(entry));
}

// The keys after `after`, at least up to `last`. Either may be empty, for no bound.
std::vector<FolderEntry> list_part(const HttpRequest& bucket, const std::string& prefix,
                                   const std::string& after, const std::string& last,
                                   HttpClient& client) {
  std::vector<FolderEntry> entries;
  for (std::string token;;) {
    HttpRequest request = bucket;
    // The signature needs the parameters in this order.
    request.url +=
        fmt::format("/?{}delimiter=%2F&encoding-type=url&list-type=2&prefix={}{}",
                    token.empty() ? "" : "continuation-token=" + escape_url(token) + "&",
                    escape_url(prefix), after.empty() ? "" : "&start-after=" + escape_url(after));
    pugi::xml_document document;
    const pugi::xml_node page =
        fetch_page(std::move(request), client, "ListBucketResult", document);
    const bool is_escaped = page.child_value("EncodingType") == std::string_view("url");
    bool has_reached_last = false;
    const auto add = [&](std::string key, FolderEntry entry) {
      if (is_escaped) {
        std::ranges::replace(key, '+', ' ');
        key = unescape_url(key);
      }
      has_reached_last |= !last.empty() && key >= last;
      if (last.empty() || key <= last || entry.is_folder)
        add_entry(key, prefix.size(), std::move(entry), entries);
    };
    for (const pugi::xml_node object : page.children("Contents")) {
      add(object.child_value("Key"), {.size_bytes = object.child("Size").text().as_llong(-1),
                                      .version = with_quotes(object.child_value("ETag"))});
    }
    for (const pugi::xml_node common : page.children("CommonPrefixes"))
      add(common.child_value("Prefix"), {.is_folder = true});
    if (has_reached_last || !page.child("IsTruncated").text().as_bool()) return entries;
    const std::string next = page.child_value("NextContinuationToken");
    if (next.empty() || next == token)
      throw Error(bucket.location + ": the server's listing does not go on");
    token = next;
  }
}

}  // namespace

std::vector<FolderEntry> list_bucket(const HttpRequest& bucket, const std::string& prefix,
                                     const std::vector<std::string>& cuts, HttpClient& client) {
  std::vector<std::string> bounds = {""};
  for (const std::string& name : cuts) bounds.push_back(prefix + name);
  bounds.emplace_back();
  std::vector<std::vector<FolderEntry>> parts(bounds.size() - 1);
  visit_in_parallel(parts.size(), [&](std::size_t part) {
    parts[part] = list_part(bucket, prefix, bounds[part], bounds[part + 1], client);
  });
  std::vector<FolderEntry> entries;
  entries.reserve(parts.size() * parts[0].size());
  for (std::vector<FolderEntry>& part : parts) std::ranges::move(part, std::back_inserter(entries));
  return entries;
}

std::vector<FolderEntry> list_container(const std::string& folder, HttpClient& client) {
  const std::string url(without_query(join_location(folder, "")));
  const std::size_t host_end = url.find('/', url.find("://") + 3);
  std::size_t end = url.find('/', host_end + 1);
  // Azure's emulator has its account before the container.
  if (url.substr(host_end, end - host_end) == "/devstoreaccount1") end = url.find('/', end + 1);
  if (end == std::string::npos) throw Error(folder + ": names no container");
  const std::string prefix = unescape_url(url.substr(end + 1));
  std::vector<FolderEntry> entries;
  for (std::string marker;;) {
    const std::string address =
        fmt::format("{}{}&restype=container&comp=list&delimiter=%2F&prefix={}{}",
                    url.substr(0, end), query_of(folder), escape_url(prefix),
                    marker.empty() ? "" : "&marker=" + escape_url(marker));
    pugi::xml_document document;
    const pugi::xml_node page =
        fetch_page({folder, address}, client, "EnumerationResults", document);
    for (const pugi::xml_node blob : page.child("Blobs").children()) {
      const pugi::xml_node name = blob.child("Name");
      const pugi::xml_node properties = blob.child("Properties");
      add_entry(name.attribute("Encoded").as_bool() ? unescape_url(name.child_value())
                                                    : name.child_value(),
                prefix.size(),
                {.is_folder = blob.name() == std::string_view("BlobPrefix"),
                 .size_bytes = properties.child("Content-Length").text().as_llong(-1),
                 .version = with_quotes(properties.child_value("Etag"))},
                entries);
    }
    const std::string next = page.child_value("NextMarker");
    if (next.empty()) return entries;
    if (next == marker) throw Error(folder + ": the server's listing does not go on");
    marker = next;
  }
}

StoreError StoreError::parse(std::string_view body) {
  pugi::xml_document document;
  document.load_buffer(body.data(), body.size());
  const pugi::xml_node error = document.child("Error");
  const std::string message = error.child_value("Message");
  return {error.child_value("Code"), message.substr(0, message.find('\n')),
          error.child_value("Region")};
}

}  // namespace headrace
