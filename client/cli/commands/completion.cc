// Shell completion. Each shell's script asks this program, which answers from its grammar.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <span>
#include <sstream>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "core/base/gpu_models.h"
#include "core/base/paths.h"
#include "core/base/process.h"
#include "core/problem/operation.h"

namespace warptune::cli {
namespace {

// Bash splits words at = and :, so the script joins them again, and strips the earlier pieces from each answer.
constexpr std::string_view kBashScript = R"(_warptune() {
  local words=() rest=${COMP_LINE:0:COMP_POINT} piece word
  for piece in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    if ((${#words[@]})) && [[ $rest != [[:space:]]* ]]; then words[-1]+=$piece; else words+=("$piece"); fi
    rest=${rest#*"$piece"}
  done
  local typed=${words[-1]%"$2"}
  COMPREPLY=()
  while IFS=$'\t' read -r word _; do
    if [[ $word == :files ]]; then compopt -o default; else COMPREPLY+=("${word#"$typed"}"); fi
  done < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
}
complete -F _warptune warptune
)";

constexpr std::string_view kZshScript = R"zsh(#compdef warptune
_warptune() {
  local line found=1
  local -a offers
  for line in ${(f)"$(${~words[1]} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"}; do
    if [[ $line == :files ]]; then
      compset -P '--*='
      _files && found=0
    else
      offers+=("${${${line//:/\\:}%$'\t'}/$'\t'/:}")
    fi
  done
  _describe warptune offers && found=0
  return found
}
if [[ $funcstack[1] == _warptune ]]; then _warptune "$@"; else compdef _warptune warptune; fi
)zsh";

constexpr std::string_view kFishScript = R"(function __warptune_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    for line in ($program __complete $words[2..] "$current" 2>/dev/null)
        if test "$line" = :files
            set -l flag (string match -r -- '^--[^=]*=' "$current"; or echo)
            printf '%s\n' "$flag"(__fish_complete_path (string replace -r -- '^--[^=]*=' '' "$current"))
        else
            printf '%s\n' $line
        end
    end
end
complete -c warptune -f -a '(__warptune_complete)'
)";

constexpr std::string_view kFilesCompletion = ":files";

/// A command, a flag, or a positional argument.
struct Completion {
  std::string word;
  std::string help;
  std::string value;  ///< The name of its value in --help. It is empty if there is no value.
};

/// What may follow a command.
struct Vocabulary {
  std::vector<Completion> commands;
  std::vector<Completion> flags;
  std::vector<Completion> positionals;
};

void add_vocabulary(const CLI::App& command, Vocabulary& found) {
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;
    const std::string value = option->get_items_expected_max() == 0 ? "" : option->get_type_name();
    const std::string& help = option->get_description();
    if (option->get_positional()) found.positionals.push_back({option->get_name(true), help, value});
    for (const std::string& name : option->get_snames()) found.flags.push_back({"-" + name, help, value});
    for (const std::string& name : option->get_lnames()) found.flags.push_back({"--" + name, help, value});
  }
  for (const CLI::App* inner : command.get_subcommands(nullptr)) {
    if (inner->get_name().empty()) {
      add_vocabulary(*inner, found);  // A group of options.
    } else {
      found.commands.push_back({inner->get_name(), inner->get_description()});
    }
  }
}

/// `serve` passes its flags on to warptuned, so they are read from that program's --help.
void add_server_flags(Vocabulary& found) {
  std::istringstream lines(run_program({program_path("warptuned"), "--help"}).output);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("  -")) continue;
    const size_t gap = std::min(line.find("  ", 2), line.size());
    std::string names, value;
    std::istringstream(line.substr(0, gap)) >> names >> value;
    for (const std::string& name : CLI::detail::split(names, ','))
      found.flags.push_back({name, CLI::detail::trim_copy(line.substr(gap)), value.substr(0, value.find('='))});
  }
}

Vocabulary vocabulary_of(const CLI::App& command) {
  Vocabulary found;
  command.get_name() == "serve" ? add_server_flags(found) : add_vocabulary(command, found);
  return found;
}

std::vector<Completion> values_of(const Completion& argument) {
  std::vector<std::string> words;
  if (argument.word == "--device" || argument.word == "--replay") {
    for (const GpuModel& model : kGpuModels) words.emplace_back(model.alias);
  } else if (argument.word == "PROBLEM") {
    words = operation_names();
    std::erase(words, "custom");  // A custom problem is given by its spec's file.
    words.emplace_back(kFilesCompletion);
  } else if (const size_t brace = argument.value.find('{'); brace != std::string::npos) {
    words = CLI::detail::split(argument.value.substr(brace + 1, argument.value.find('}') - brace - 1), ',');
  } else if (argument.value.find('|') != std::string::npos) {
    words = CLI::detail::split(argument.value, '|');
  } else if (argument.value == "FILE" || argument.value == "DIR" || (argument.value.empty() && argument.word != "ID")) {
    words.emplace_back(kFilesCompletion);
  }
  std::vector<Completion> completions;
  for (std::string& word : words) completions.push_back({std::move(word)});
  return completions;
}

void print_completions(const std::vector<Completion>& completions, std::string_view start,
                       std::string_view before = "") {
  for (const Completion& entry : completions) {
    if (entry.word == kFilesCompletion)
      print_line(entry.word);
    else if (entry.word.starts_with(start))
      print_text(fmt::format("{}{}\t{}\n", before, entry.word, entry.help));
  }
}

void complete_last(const CLI::App& app, std::span<const std::string> before, const std::string& last) {
  const CLI::App* command = &app;
  Vocabulary vocabulary = vocabulary_of(app);
  const auto flag_with_value = [&](std::string_view word) {
    const auto flag = std::ranges::find(vocabulary.flags, word, &Completion::word);
    return flag == vocabulary.flags.end() || flag->value.empty() ? nullptr : &*flag;
  };
  bool has_positional = false;
  for (auto word = before.begin(); word != before.end(); ++word) {
    if (*word == "--") return print_line(kFilesCompletion);
    if (const Completion* flag = flag_with_value(*word)) {
      if (++word == before.end()) return print_completions(values_of(*flag), last);
    } else if (std::ranges::count(vocabulary.commands, *word, &Completion::word) > 0) {
      command = command->get_subcommand(*word);
      vocabulary = vocabulary_of(*command);
    } else if (!word->starts_with('-')) {
      has_positional = true;
    }
  }
  if (const size_t equals = last.find('='); last.starts_with("--") && equals != std::string::npos) {
    if (const Completion* flag = flag_with_value(last.substr(0, equals)))
      print_completions(values_of(*flag), last.substr(equals + 1), last.substr(0, equals + 1));
  } else if (last.starts_with('-')) {
    print_completions(vocabulary.flags, last);
  } else {
    if (!has_positional) print_completions(vocabulary.commands, last);
    for (const Completion& positional : vocabulary.positionals) {
      // The later words of a PROBLEM are keys and values.
      if (!has_positional || positional.word != "PROBLEM") print_completions(values_of(positional), last);
    }
  }
}

}  // namespace

bool answer_completion(const CLI::App& app, const std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || arguments.front() != "__complete") return false;
  complete_last(app, std::span(arguments).subspan(1, arguments.size() - 2), arguments.back());
  return true;
}

ExitStatus run_completion(const Options& options) {
  print_text(options.shell == "bash" ? kBashScript : options.shell == "zsh" ? kZshScript : kFishScript);
  return kDone;
}

}  // namespace warptune::cli
