// The recordings and winners that a server can use.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/base/embedded.h"
#include "tuner/replay/recording.h"

namespace warptune {

/// The files of tuner/replay/data.
std::span<const EmbeddedFile> shipped_measurements();

namespace tuner {

/// The winners among `files`, one entry for each device, with every result marked as shipped.
std::vector<Recording> load_winners(std::span<const EmbeddedFile> files);

/// Recordings by name, each parsed at its first use. Once it is filled, it is thread-safe.
/// A name is only ever matched against those that were added, so a request cannot make it read a file of its choice.
class Archive {
 public:
  /// Holds each NAME.recording among `files`, which must outlive it.
  explicit Archive(std::span<const EmbeddedFile> files);

  /// Adds each NAME.recording in the folder, in place of any of that name. Throws kInvalidArgument.
  void add_folder(const std::filesystem::path& folder);

  /// Adds a file under the name of its device, and returns that name. Throws kInvalidArgument.
  std::string add_file(const std::filesystem::path& file);

  [[nodiscard]] std::vector<std::string> names() const;

  /// Takes a name or a device's alias. Null if there is no such recording.
  [[nodiscard]] std::shared_ptr<const Recording> find(std::string_view name) const;

  /// The recording that has the device's canonical name, else the first that was made on it. Null if there is none.
  [[nodiscard]] std::shared_ptr<const Recording> find_for_device(std::string_view device) const;

 private:
  struct Entry {
    std::function<Recording()> load;
    std::shared_ptr<const Recording> loaded;
  };

  mutable std::mutex mutex_;
  mutable std::map<std::string, Entry> entries_;
};

}  // namespace tuner
}  // namespace warptune
