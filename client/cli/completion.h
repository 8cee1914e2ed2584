// Shell completion. Each shell's script asks the program, which answers from its grammar.
#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace warptune::cli {

/// If the arguments are `__complete WORDS...`, prints what may stand for the last word, and returns true. A line has a
/// word, a tab and its help. The line `:files` stands for the names of files.
bool answer_completion(const CLI::App& app, const std::vector<std::string>& arguments);

}  // namespace warptune::cli
