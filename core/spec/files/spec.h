// Spec files: warptune's own, in TOML, and the T1 files of Kernel Tuner and KTT.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune::spec {

struct Spec {
  /// The kernel's name and definition, with no sizes yet.
  v1::Problem problem;
  /// The contents of the files that the definition names, by key.
  std::map<std::string, std::string> artifacts;
  /// The .npy files of the buffers that have samples, by the buffers' names.
  std::map<std::string, std::string> samples;

  struct Function {
    std::filesystem::path file;
    std::string name;
  };
  /// The Python function that is its reference, if one is.
  std::optional<Function> function;

  /// The budget that a T1 file states. Each is 0 if the file does not state it.
  double budget_seconds = 0;
  int trials = 0;
};

/// Whether the word has a spec's extension.
bool is_spec_path(std::string_view word);

/// Reads the spec and every file that it names. Throws kInvalidArgument, which starts with the path.
Spec read_spec(const std::filesystem::path& path);

/// The bound problems of a spec at some sizes, such as "n=1000 m=1,2". Throws kInvalidArgument.
std::vector<v1::Problem> problems_of(const Spec& spec, std::string_view sizes);

/// Returns the spec's path and the rest of the line, if the line starts with such a path.
std::optional<std::pair<std::string, std::string>> split_spec_line(std::string_view line);

// The rest is for the readers of the two formats.

void read_toml(const std::string& text, Spec& spec);
void read_t1(const std::string& text, Spec& spec);

/// The bytes of a file, by its path from the spec's folder.
std::string read_beside(const Spec& spec, const std::string& path, size_t most_bytes);

/// Stores the bytes in the spec, and returns their key.
std::string add_artifact(Spec& spec, std::string bytes);

/// Adds a file to the definition, with all that it includes from the spec's folder and the include folders. Returns the
/// path under which it stands there.
std::string add_source(Spec& spec, const std::string& path);

/// Adds a compiler's flag to the definition: -IFOLDER to the include folders, and any other to the options.
void add_option(Spec& spec, const std::string& option);

}  // namespace warptune::spec
