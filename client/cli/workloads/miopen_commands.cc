// MIOpenDriver command lines, as MIOPEN_ENABLE_LOGGING_CMD=1 logs one for each call.
#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "client/cli/workloads/blas.h"
#include "client/cli/workloads/readers.h"
#include "client/cli/workloads/text.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/fields.h"
#include "core/problem/layout.h"
#include "core/problem/line.h"
#include "core/problem/words.h"

namespace warptune::workloads {
namespace {

struct DriverFlag {
  char letter;
  std::string_view name;
  std::string_view absent;  ///< The driver's default. Empty for a flag that only controls the run.
};

// clang-format off
constexpr auto kDriverFlags = std::to_array<DriverFlag>({
    {'n', "batchsize", "100"},        {'c', "in_channels", "3"},        {'k', "out_channels", "32"},
    {'!', "in_d", "32"},              {'H', "in_h", "32"},              {'W', "in_w", "32"},
    {'@', "fil_d", "3"},              {'y', "fil_h", "3"},              {'x', "fil_w", "3"},
    {'$', "pad_d", "0"},              {'p', "pad_h", "0"},              {'q', "pad_w", "0"},
    {'#', "conv_stride_d", "1"},      {'u', "conv_stride_h", "1"},      {'v', "conv_stride_w", "1"},
    {'^', "dilation_d", "1"},         {'l', "dilation_h", "1"},         {'j', "dilation_w", "1"},
    {'%', "trans_output_pad_d", "0"}, {'Y', "trans_output_pad_h", "0"}, {'X', "trans_output_pad_w", "0"},
    {'I', "in_layout", "nchw"},       {'f', "fil_layout", "nchw"},      {'O', "out_layout", "nchw"},
    {'g', "group_count", "1"},        {'F', "forw", "0"},               {'_', "spatial_dim", "2"},
    {'m', "mode", "conv"},            {'z', "pad_mode", "default"},     {'b', "bias", "0"},
    {'t', "time", ""},                {'V', "verify", ""},              {'i', "iter", ""},
    {'s', "search", ""},              {'w', "wall", ""},                {'S', "solution", ""},
});
// clang-format on

/// The flags of one command, by their long names.
class DriverCommand {
 public:
  DriverCommand(std::span<const std::string_view> words, Collector& out) {
    for (size_t at = 0; at < words.size() && !ends_command(words[at]); at += 2) {
      const std::string_view word = words[at];
      if (!word.starts_with('-')) fail(Code::kInvalidArgument, "'{}' stands where a flag should", word);
      if (at + 1 == words.size()) fail(Code::kInvalidArgument, "{} has no value; the line may be cut short", word);
      const auto* flag = std::ranges::find_if(kDriverFlags, [&](const DriverFlag& known) {
        return word.starts_with("--") ? word.substr(2) == known.name : word.size() == 2 && word[1] == known.letter;
      });
      if (flag == kDriverFlags.end()) {
        out.note(fmt::format("the flag {} is not read", word));
      } else {
        values_[std::string(flag->name)] = words[at + 1].substr(0, words[at + 1].find_last_not_of(".,;\"") + 1);
      }
    }
  }

  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }

  [[nodiscard]] std::string_view text(const std::string& name) const {
    return has(name) ? values_.at(name) : std::ranges::find(kDriverFlags, name, &DriverFlag::name)->absent;
  }

  [[nodiscard]] int64_t number(const std::string& name, int64_t limit = kLargestExtent) const {
    return parse_count(text(name), "--" + name, limit);
  }

 private:
  static bool ends_command(std::string_view word) {
    return word.starts_with("2>") || contains("#>|&;", word.substr(0, 1));
  }

  std::map<std::string, std::string_view> values_;
};

struct DriverAxis {
  int64_t size, filter, stride, pad, dilation;
};

/// One axis of the forward convolution, which for a transposed one runs from its output to its input.
DriverAxis driver_axis(const DriverCommand& command, char letter, bool transposed, Collector& out) {
  const auto number = [&](std::string_view stem) { return command.number(fmt::format("{}_{}", stem, letter)); };
  DriverAxis axis{number("in"), number("fil"), number("conv_stride"), number("pad"), number("dilation")};
  const std::string mode = lower_case(command.text("pad_mode"));
  if (!is_one_of(mode, {"default", "valid", "same"})) fail(Code::kInvalidArgument, "unknown --pad_mode {}", mode);
  if (mode == "valid") axis.pad = 0;
  if (mode == "same" && axis.stride > 0) {
    const int64_t rest = axis.size % axis.stride;
    const int64_t total = std::max<int64_t>(axis.filter - (rest == 0 ? axis.stride : rest), 0);
    if (total % 2 != 0) out.note("--pad_mode same needs more padding on one side; both get the smaller");
    axis.pad = total / 2;
  }
  if (transposed) {
    const int64_t extra = number("trans_output_pad");
    if (extra >= axis.stride) fail(Code::kInvalidArgument, "--trans_output_pad_{} is not below the stride", letter);
    axis.size = (axis.size - 1) * axis.stride - 2 * axis.pad + axis.dilation * (axis.filter - 1) + 1 + extra;
  }
  return axis;
}

Words driver_geometry_words(const DriverCommand& command, bool transposed, Collector& out) {
  const int64_t rank = command.number("spatial_dim");
  if (rank != 2 && rank != 3) fail(Code::kInvalidArgument, "--spatial_dim is {}, not 2 or 3", rank);
  std::vector<DriverAxis> axes;
  for (const char letter : std::string_view("dhw").substr(3 - rank)) {
    axes.push_back(driver_axis(command, letter, transposed, out));
  }
  const auto word = [&](std::string_view key, int64_t DriverAxis::* member) {
    std::vector<int64_t> values;
    for (const DriverAxis& axis : axes) values.push_back(axis.*member);
    return fmt::format("{}={}", key, format_extents(values));
  };
  for (const char* name : {"batchsize", "in_channels", "out_channels", "in_h", "in_w", "fil_h", "fil_w"}) {
    if (!command.has(name))
      out.note(fmt::format("--{} is not given, so it is the driver's {}", name, command.text(name)));
  }
  return {"conv",
          fmt::format("n={}", command.number("batchsize")),
          fmt::format("c={}", command.number(transposed ? "out_channels" : "in_channels")),
          fmt::format("k={}", command.number(transposed ? "in_channels" : "out_channels")),
          fmt::format("groups={}", command.number("group_count")),
          word("size", &DriverAxis::size),
          word("filter", &DriverAxis::filter),
          word("stride", &DriverAxis::stride),
          word("pad", &DriverAxis::pad),
          word("dilation", &DriverAxis::dilation)};
}

/// 1 is forward, 2 the gradient of the data and 4 that of the weights. Old logs name the pass before the command.
int64_t driver_pass_mask(const DriverCommand& command, const std::string& prefix) {
  if (!command.has("forw")) {
    if (contains(prefix, "backwardweights")) return 4;
    if (contains(prefix, "backwarddata")) return 2;
    if (contains(prefix, "forward")) return 1;
  }
  const int64_t mask = command.number("forw", 7);
  return mask == 0 ? 7 : mask;
}

std::string driver_dtype(const std::string& operation, Collector& out) {
  static const std::map<std::string, std::string> kTypes = {{"conv", "f32"},       {"convfp16", "f16"},
                                                            {"convbfp16", "bf16"}, {"convint8", "i8"},
                                                            {"convfp8", "e4m3"},   {"convbfp8", "e5m2"}};
  const auto found = kTypes.find(operation);
  if (found == kTypes.end()) fail(Code::kInvalidArgument, "'{}' is not one of the driver's convolutions", operation);
  if (operation.ends_with("fp8")) out.note(fmt::format("{} is read as {}, in and out", operation, found->second));
  return found->second;
}

/// Each tensor has a layout of its own. `words` is a whole problem, with none yet.
void append_driver_layouts(const DriverCommand& command, bool transposed, Words& words) {
  const v1::Problem channels_last = read_words(words);
  words.emplace_back("layout=nchw");
  for (const v1::Tensor& tensor : channels_last.tensors()) {
    if (tensor.name() == "bias") continue;
    const bool is_input = (tensor.name() == "x") != transposed;
    const std::string flag = tensor.name() == "w" ? "fil_layout" : is_input ? "in_layout" : "out_layout";
    const std::string layout = lower_case(command.text(flag));
    if (is_one_of(layout, {"nhwc", "ndhwc"})) {
      words.push_back(fmt::format("{}.strides={}", tensor.name(), format_extents(strides_of(tensor))));
    } else if (!is_one_of(layout, {"nchw", "ncdhw"})) {
      fail(Code::kInvalidArgument, "--{} is {}, and only NCHW and NHWC are read", flag, command.text(flag));
    }
  }
}

/// `words` start with the operation.
void read_driver_command(const std::string& prefix, std::span<const std::string_view> words, Collector& out) {
  if (words.size() < 2) fail(Code::kInvalidArgument, "the command has no flags; the line may be cut short");
  const std::string dtype = driver_dtype(lower_case(words[0]), out);
  const DriverCommand command(words.subspan(1), out);
  const std::string mode = lower_case(command.text("mode"));
  if (!is_one_of(mode, {"conv", "trans"})) fail(Code::kInvalidArgument, "--mode is {}, not conv or trans", mode);
  const bool transposed = mode == "trans";
  const Words geometry = driver_geometry_words(command, transposed, out);

  const int64_t mask = driver_pass_mask(command, prefix);
  for (int bit = 0; bit < 3; ++bit) {
    if ((mask >> bit & 1) == 0) continue;
    const int pass = transposed && bit < 2 ? 1 - bit : bit;
    Words problem = geometry;
    problem.push_back(fmt::format("pass={}", std::array{"fprop", "dgrad", "wgrad"}[pass]));
    problem.push_back("dtype=" + dtype);
    problem.push_back(fmt::format("{}.dtype={}", "yxw"[pass], dtype == "i8" ? "i32" : dtype));
    if (bit == 0 && command.number("bias") != 0) {
      problem.push_back(fmt::format("epilogue=acc + bias[{}]", transposed ? 'c' : 'k'));
    }
    problem.emplace_back("count=1");
    append_driver_layouts(command, transposed, problem);
    out.add(problem);
  }
}

/// The position of the word after the program: MIOpenDriver, or any other that is followed by `conv… -FLAG`.
std::optional<size_t> driver_operation_position(const std::vector<std::string_view>& words) {
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string word = lower_case(words[at]);
    const bool has_flag = at + 2 < words.size() && words[at + 2].starts_with('-');
    if (contains(word, "miopendriver") && (has_flag || at + 2 >= words.size())) return at + 1;
    if (has_flag && words[at + 1].starts_with("conv") && contains(word, "driver")) return at + 1;
  }
  return std::nullopt;
}

}  // namespace

bool read_miopen_commands(std::string_view text, Collector& out) {
  const std::vector<std::string_view> lines = split_lines(text);
  std::vector<size_t> other_lines;
  bool has_command = false;
  for (size_t index = 0; index < lines.size(); ++index) {
    if (is_blank_or_comment(lines[index])) continue;
    const size_t line = index + 1;
    std::vector<std::string_view> words = split_at_blanks(lines[index]);
    while (!words.empty() && words.back() == "\\" && index + 1 < lines.size()) {
      words.pop_back();
      for (const std::string_view word : split_at_blanks(lines[++index])) words.push_back(word);
    }
    const std::optional<size_t> operation = driver_operation_position(words);
    // A title may end in the program's name.
    if (!operation || (!has_command && *operation + 1 >= words.size())) {
      other_lines.push_back(line);
      continue;
    }
    has_command = true;
    const std::string prefix = lower_case(join({words.begin(), words.begin() + *operation - 1}, " "));
    out.record(line, [&] { read_driver_command(prefix, std::span(words).subspan(*operation), out); });
  }
  if (!has_command) return false;
  for (const size_t line : other_lines) out.record(line, [&] { out.note("this is no MIOpenDriver command"); });
  return true;
}

}  // namespace warptune::workloads
