#include "tuner/replay/archive.h"

#include <zlib.h>

#include <array>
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

std::string gunzipped(const EmbeddedFile& file) {
  constexpr int kGzipWindowBits = MAX_WBITS + 16;
  std::vector<Bytef> input(file.text.begin(), file.text.end());
  z_stream stream{.next_in = input.data(), .avail_in = static_cast<uInt>(input.size())};
  std::string text;
  int status = inflateInit2(&stream, kGzipWindowBits);
  for (std::array<Bytef, 1 << 14> piece{}; status == Z_OK;) {
    stream.next_out = piece.data();
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    text.append(piece.data(), stream.next_out);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END) fail(Code::kInternal, "cannot decompress {}: {}", file.path, zError(status));
  return text;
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
    if (file.path.ends_with(".recording")) {
      entries_[recording_name(file.path)] = {.load = [file] { return parse_recording(file.text, file.path); }};
    } else if (file.path.ends_with(".recording.gz")) {
      entries_[recording_name(std::filesystem::path(file.path).stem())] = {
          .load = [file] { return parse_recording(gunzipped(file), file.path); }};
    }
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
