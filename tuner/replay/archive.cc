#include "tuner/replay/archive.h"

#include <fstream>
#include <sstream>

#include "core/base/fail.h"
#include "kernels/catalog/devices.h"

namespace warptune::tuner {
namespace {

Recording read_recording_file(const std::filesystem::path& file) {
  const std::ifstream stream(file, std::ios::binary);
  if (!stream) fail(Code::kInvalidArgument, "cannot read the recording {}", file.string());
  std::ostringstream text;
  text << stream.rdbuf();
  return parse_recording(text.str(), file.string());
}

std::string recording_name(const std::filesystem::path& file) {
  return kernels::canonical_device_name(file.stem().string());
}

}  // namespace

std::vector<Recording> load_winners(std::span<const EmbeddedFile> files) {
  std::vector<Recording> winners;
  for (const EmbeddedFile& file : files) {
    if (!file.path.ends_with(".winners")) continue;
    winners.push_back(parse_recording(file.text, file.path));
    for (RecordedSearch& search : winners.back().searches) search.result.set_shipped(true);
  }
  return winners;
}

Archive::Archive(std::span<const EmbeddedFile> files) {
  for (const EmbeddedFile& file : files) {
    if (!file.path.ends_with(".recording")) continue;
    entries_[recording_name(file.path)] = {.load = [file] { return parse_recording(file.text, file.path); }};
  }
}

void Archive::add_folder(const std::filesystem::path& folder) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() != ".recording") continue;
    entries_[recording_name(entry.path())] = {.load = [file = entry.path()] { return read_recording_file(file); }};
  }
  if (error) fail(Code::kInvalidArgument, "cannot read the recordings in {}: {}", folder.string(), error.message());
}

std::string Archive::add_file(const std::filesystem::path& file) {
  auto recording = std::make_shared<const Recording>(read_recording_file(file));
  std::string name = kernels::canonical_device_name(recording->device.name());
  entries_[name] = {.loaded = std::move(recording)};
  return name;
}

std::vector<std::string> Archive::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

std::shared_ptr<const Recording> Archive::find(std::string_view name) const {
  const auto found = entries_.find(kernels::canonical_device_name(name));
  if (found == entries_.end()) return nullptr;
  const std::lock_guard lock(mutex_);
  Entry& entry = found->second;
  if (!entry.loaded) entry.loaded = std::make_shared<const Recording>(entry.load());
  return entry.loaded;
}

std::shared_ptr<const Recording> Archive::find_for_device(std::string_view device) const {
  if (auto named = find(device)) return named;
  for (const auto& [name, entry] : entries_) {
    try {
      if (auto recording = find(name); recording->device.name() == device) return recording;
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;  // A damaged file is reported when it is asked for by name.
    }
  }
  return nullptr;
}

}  // namespace warptune::tuner
