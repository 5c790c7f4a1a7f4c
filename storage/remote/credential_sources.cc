// Where credentials come from. Plain keys and tokens are read here. Every source that has a
// protocol, such as SSO or an instance's role, is left to the cloud's own code in another process.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <map>

#include "core/file.h"
#include "core/system/environment.h"
#include "core/system/json.h"
#include "core/system/text.h"
#include "storage/remote/credentials.h"
#include "storage/remote/helper_program.h"

namespace headrace {
namespace {

constexpr std::int64_t kLargestSettingsBytes = 16 << 20;
// gcloud does not tell how long a token lasts, and may give one that has been in use.
constexpr std::chrono::minutes kAssumedTokenLife(10);

// Each script prints what a `credential_process` does, or `{}` if it finds nothing. Python puts the
// working folder first on its path, where a file of the dataset must not pass for a module.
constexpr const char* kScriptStart = R"(import sys
sys.path = [folder for folder in sys.path if folder]
import json
)";
constexpr const char* kBotocoreScript = R"(
try:
    import botocore.session
except ImportError:
    sys.exit(127)
found = botocore.session.Session().get_credentials()
keys = found and found.get_frozen_credentials()
fields = keys and dict(AccessKeyId=keys.access_key, SecretAccessKey=keys.secret_key,
                       SessionToken=keys.token)
# The AWS CLI reads the expiry in the same way. Without it, a refusal brings the renewal.
if expiry := getattr(found, "_expiry_time", None):
    fields["Expiration"] = expiry.isoformat()
print(json.dumps(fields or {}))
)";
constexpr const char* kGoogleScript = R"(
try:
    import google.auth, google.auth.transport.requests
except ImportError:
    sys.exit(127)
try:
    found, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
except google.auth.exceptions.DefaultCredentialsError:
    if sys.argv[1] == "needed":
        raise
    print("{}")
    sys.exit()
found.refresh(google.auth.transport.requests.Request())
print(json.dumps(dict(SessionToken=found.token, Expiration=found.expiry and found.expiry.isoformat())))
)";

std::string& credentials_python() {
  static std::string program = "python3";
  return program;
}

using Settings = std::map<std::string, std::string>;

// Adds one section of a file of AWS's. Returns whether the file has that section.
bool read_section(const std::string& path, const std::string& wanted, Settings& settings) {
  std::string contents;
  try {
    if (std::filesystem::is_regular_file(path)) contents = read_file(path, kLargestSettingsBytes);
  } catch (const UnreadableFile&) {
    return false;
  } catch (const std::filesystem::filesystem_error&) {
    return false;  // The home folder may be another user's, as in a container.
  }
  bool is_found = false;
  bool is_inside = false;
  bool is_nested = false;  // Under a key with no value, such as `s3 =`, indented keys are its own.
  for (const std::string& whole : split(text_of_file(contents, path), '\n')) {
    const std::string_view line = trim(whole);
    const std::size_t equals = line.find_first_of("=:");
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    if (line.starts_with('[')) {
      std::string_view name = trim(line.substr(1, line.find(']') - 1));
      if (name.starts_with("profile ")) name = trim(name.substr(name.find(' ')));
      is_inside = name == wanted || name == '"' + wanted + '"';
      is_found |= is_inside;
      is_nested = false;
    } else if (is_inside && equals != std::string_view::npos) {
      if (is_nested && whole.front() != line.front()) continue;
      const std::string_view value = trim(line.substr(equals + 1));
      settings[lowercase(trim(line.substr(0, equals)))] = value;
      is_nested = value.empty();
    }
  }
  return is_found;
}

Settings aws_profile() {
  const std::string name = environment_text("AWS_PROFILE", environment_text("AWS_DEFAULT_PROFILE"));
  Settings settings;
  const auto read = [&](const char* variable, const char* path) {
    return read_section(with_home_folder(environment_text(variable, path)),
                        name.empty() ? "default" : name, settings);
  };
  const bool is_in_config = read("AWS_CONFIG_FILE", "~/.aws/config");
  const bool has_keys = read("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  if (!name.empty() && !is_in_config && !has_keys && environment_text("AWS_ACCESS_KEY_ID").empty())
    throw Error(fmt::format("AWS's files have no profile '{}', which AWS_PROFILE names", name));
  return settings;
}

// From RFC 3339. Without an offset it is in UTC.
Credentials::Time parse_expiry(const std::string& text, const std::string& source) {
  std::tm fields{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (rest == nullptr) throw MachineError(source + " gave an Expiration that is not a time");
  const std::string tail(rest);
  std::tm zone{};
  const std::size_t sign = tail.find_first_of("+-");
  if (sign != std::string::npos) strptime(&tail[sign], "%z", &zone);
  fields.tm_year = std::clamp(fields.tm_year, 70, 300);  // The clock ends in the year 2262.
  return std::chrono::system_clock::from_time_t(timegm(&fields) - zone.tm_gmtoff);
}

void check_succeeded(const HelperResult& result, const std::string& source) {
  if (result.status == 0) return;
  throw MachineError(fmt::format("{} gave no credentials (status {}): {}", source, result.status,
                                 result.complaint));
}

Credentials credentials_from(const HelperResult& result, const std::string& source) {
  check_succeeded(result, source);
  const std::optional<Json> fields = Json::parse(result.output);
  if (!fields) throw MachineError(source + " printed something other than JSON");
  const auto field = [&](const char* name) { return (*fields)[name].text().value_or(""); };
  Credentials found{field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken")};
  if (!field("Expiration").empty()) found.expiry = parse_expiry(field("Expiration"), source);
  return found;
}

// Unless credentials `are_needed`, nothing shows that this machine has any.
Credentials ask_aws_code(bool are_needed, const std::atomic<bool>& stop) {
  HelperResult result =
      run_helper({credentials_python(), "-c", std::string(kScriptStart) + kBotocoreScript}, stop);
  if (result.status != kNotInstalled) return credentials_from(result, "botocore");
  result = run_helper({"aws", "configure", "export-credentials", "--format", "process"}, stop);
  if (result.status != 0 && !are_needed) return {};
  if (result.status != kNotInstalled) return credentials_from(result, "the AWS CLI");
  throw Error(
      "credentials from SSO or a role come from AWS's own code; install botocore for python3, or "
      "version 2 of the AWS CLI");
}

bool is_set(const char* variable) {
  const std::string value = lowercase(environment_text(variable));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

}  // namespace

void set_credentials_python(std::string program) { credentials_python() = std::move(program); }

std::string aws_profile_setting(const std::string& name) { return aws_profile()[name]; }

// In botocore's order, so that both find the same identity.
Credentials find_aws_credentials(bool was_refused, const std::atomic<bool>& stop) {
  if (is_set("AWS_NO_SIGN_REQUEST")) return {};
  const auto has_variable = [](const char* name) { return !environment_text(name).empty(); };
  if (has_variable("AWS_ACCESS_KEY_ID")) {
    return {environment_text("AWS_ACCESS_KEY_ID"), environment_text("AWS_SECRET_ACCESS_KEY"),
            environment_text("AWS_SESSION_TOKEN")};
  }
  Settings profile = aws_profile();
  const auto has_setting = [&](const char* name) { return !profile[name].empty(); };
  if (has_variable("AWS_WEB_IDENTITY_TOKEN_FILE") ||
      std::ranges::any_of(std::array{"role_arn", "sso_session", "sso_start_url", "login_session"},
                          has_setting))
    return ask_aws_code(true, stop);
  if (has_setting("aws_access_key_id")) {
    return {profile["aws_access_key_id"], profile["aws_secret_access_key"],
            profile["aws_session_token"]};
  }
  if (has_setting("credential_process")) {
    const std::string source = "the profile's credential_process";
    Credentials found = credentials_from(
        run_helper({"/bin/sh", "-c", profile["credential_process"]}, stop), source);
    if (found.key_id.empty()) throw MachineError(source + " printed no AccessKeyId");
    return found;
  }
  if (has_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") ||
      has_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
    return ask_aws_code(true, stop);
  // Only asking shows whether this is an instance with a role, and elsewhere that takes seconds.
  return was_refused && !is_set("AWS_EC2_METADATA_DISABLED") ? ask_aws_code(false, stop)
                                                             : Credentials();
}

Credentials find_google_credentials(bool was_refused, const std::atomic<bool>& stop) {
  if (std::string token = environment_text("CLOUDSDK_AUTH_ACCESS_TOKEN"); !token.empty())
    return {.token = std::move(token)};
  const bool are_needed = !environment_text("GOOGLE_APPLICATION_CREDENTIALS").empty();
  if (!are_needed && !was_refused) return {};
  HelperResult result =
      run_helper({credentials_python(), "-c", std::string(kScriptStart) + kGoogleScript,
                  are_needed ? "needed" : "wanted"},
                 stop);
  if (result.status != kNotInstalled) return credentials_from(result, "google-auth");
  result = run_helper({"gcloud", "auth", "application-default", "print-access-token"}, stop);
  if (result.status != 0 && !are_needed) return {};
  if (result.status == kNotInstalled) {
    throw Error(
        "GOOGLE_APPLICATION_CREDENTIALS is read by Google's own code; install google-auth and "
        "requests for python3, or gcloud");
  }
  check_succeeded(result, "gcloud");
  return {.token = result.output, .expiry = std::chrono::system_clock::now() + kAssumedTokenLife};
}

}  // namespace headrace
