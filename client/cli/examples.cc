#include "client/cli/examples.h"

#include <fmt/core.h>

namespace warptune::cli {
namespace {

struct Example {
  std::string_view command;
  std::string_view arguments;
  std::string_view purpose;
  bool is_in_overview = false;  ///< Whether `warptune --help` shows it too.
};

constexpr Example kExamples[] = {
    {"tune", "gemm m=16 n=4096 k=4096 dtype=bf16 b=col", "Tune a linear layer for 16 tokens", true},
    {"tune", "conv n=64 c=128 k=128 size=28x28 filter=3x3 pad=1 dtype=f16", "Tune a convolution"},
    {"tune", "-f config.json --tokens 1,16,512", "Tune the layers of a transformers model", true},
    {"tune", "my_kernel.toml n=1000000", "Tune a kernel of your own"},
    {"tune", "gemm m=16 n=4096 k=4096 dtype=bf16 b=col --replay h200", "With no GPU, replay a recorded search", true},
    {"best", "gemm m=16 n=4096 k=4096 dtype=bf16 b=col", "See which launch a client would get", true},
    {"capture", "-o shapes.txt -- python app.py", "List a program's problems, for `warptune tune -f shapes.txt`"},
    {"bench", "gemm m=16 n=4096 k=4096 dtype=bf16 b=col", "Time the stored winner again"},
    {"results", "--op gemm --size m=1..128", "List the products with few rows"},
    {"results", "gemm m=16 n=4096 k=4096 dtype=bf16 b=col --trials", "See every candidate's time, or why it failed"},
    {"compare", "old.db new.db --fail-on-regression 3%", "Fail if any problem has become more than 3% slower"},
    {"show", "gemm m=16 n=4096 k=4096 dtype=bf16 b=col --ptx", "Print the best own kernel's PTX"},
    {"space", "gemm m=16 n=4096 k=4096 dtype=bf16 b=col --limit 5", "List the five best predicted candidates"},
    {"problems", "-f config.json --tokens 16 --names", "See what `tune` would read from a file"},
    {"jobs", "3 --watch", "Wait for job 3, and print its results"},
    {"export", "-o results.csv", "Write a table for a spreadsheet, or for `import`"},
    {"import", "results.csv", "Take in results from another host"},
    {"fleet tune", "-f shapes.txt --ray auto --server tuner:7471", "Spread a file's problems over a cluster"},
    {"db backup", "snapshot.db", "Write a snapshot"},
    {"db merge", "other.db", "Take in another host's database"},
    {"db forget", "gemm m=16 n=4096 k=4096 dtype=bf16 b=col", "Remove one problem's results and trials"},
    {"db prune", "--keep 7d --dry-run", "Count the superseded searches and ended jobs that are over a week old"},
    {"completion", "bash", "Print the script for ~/.local/share/bash-completion/completions/warptune"},
};

}  // namespace

std::string examples_of(std::string_view path) {
  std::string text;
  for (const Example& example : kExamples) {
    const std::string command = fmt::format("warptune {}", example.command);
    if (path == "warptune" ? example.is_in_overview : (command + " ").starts_with(fmt::format("{} ", path)))
      text += fmt::format("\n  # {}\n  $ {} {}", example.purpose, command, example.arguments);
  }
  return text.empty() ? text : "Examples:" + text;
}

}  // namespace warptune::cli
