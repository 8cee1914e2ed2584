// y[n,p,k] = sum over r and c of x[n, p * stride - pad + r * dilation, c] * w[k,r,c], and its two gradients.
#include "core/problem/conv/conv.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/layout.h"
#include "core/problem/operation.h"
#include "core/problem/problem.h"
#include "core/problem/words.h"

namespace warptune {
namespace {

using AxisValues = google::protobuf::RepeatedField<int64_t>;

constexpr int64_t kLargestConvExtent = std::numeric_limits<int32_t>::max();
constexpr int kMostSpatialAxes = 3;
constexpr std::string_view kNeededConvKeys = "a conv needs n=, c=, k=, size= and filter=";

struct ConvPass {
  std::string_view name;
  std::string_view tensors;  ///< The operands, then the output.
  char outer;                ///< The output's coordinates, from here on.
  std::string_view spatial;
  char inner;
};

/// In the order of v1::Conv::Pass.
constexpr std::array kConvPasses = {ConvPass{"fprop", "xwy", 'n', "zpq", 'k'},
                                    ConvPass{"dgrad", "ywx", 'n', "zpq", 'c'},
                                    ConvPass{"wgrad", "xyw", 'k', "trs", 'c'}};

const ConvPass& pass_of(const v1::Conv& conv) {
  if (!v1::Conv::Pass_IsValid(conv.pass())) fail(Code::kInvalidArgument, "unknown pass; use fprop, dgrad or wgrad");
  return kConvPasses.at(conv.pass());
}

std::string format_axes(const AxisValues& values) { return format_extents({values.begin(), values.end()}); }

/// One value stands for every axis. `rank` is 0 for the key that sets it.
AxisValues read_axes(const Fields& fields, std::string_view key, int rank, int64_t least, const char* otherwise) {
  const std::string stated =
      otherwise != nullptr ? fields.find(key).value_or(otherwise) : fields.required(key, kNeededConvKeys);
  AxisValues values;
  for (const std::string& text : split_list(stated, "xX")) {
    values.Add(parse_count(text, key, kLargestConvExtent));
    if (*values.rbegin() < least) fail(Code::kInvalidArgument, "{} must be at least {} along every axis", key, least);
  }
  if (rank == 0 && (values.empty() || values.size() > kMostSpatialAxes)) {
    fail(Code::kInvalidArgument, "{} has {} axes; a conv has 1, 2 or 3, as in size=56x56", key, values.size());
  }
  if (rank > 0 && values.size() == 1) values.Resize(rank, int64_t{values[0]});
  if (rank > 0 && values.size() != rank) {
    fail(Code::kInvalidArgument, "{} has {} axes and size has {}; give one value, or one for each", key, values.size(),
         rank);
  }
  return values;
}

v1::Conv::Pass read_pass(const Fields& fields) {
  const std::string name = fields.find("pass").value_or("fprop");
  const auto* found = std::ranges::find(kConvPasses, lower_case(name), &ConvPass::name);
  if (found == kConvPasses.end()) fail(Code::kInvalidArgument, "unknown pass '{}'; use fprop, dgrad or wgrad", name);
  return static_cast<v1::Conv::Pass>(found - kConvPasses.begin());
}

void check_geometry(const v1::Conv& conv) {
  if (conv.groups() == 0 || conv.c() % conv.groups() != 0 || filter_count(conv) % conv.groups() != 0) {
    fail(Code::kInvalidArgument, "groups={} must divide both c={} and {}={}", conv.groups(), conv.c(),
         conv.has_hidden() ? "hidden" : "k", filter_count(conv));
  }
  const auto at_least_one = [](int64_t extent) { return static_cast<double>(std::max<int64_t>(extent, 1)); };
  double padded_pixels = at_least_one(conv.n()),
         terms = at_least_one(std::max(conv.c(), filter_count(conv)) / conv.groups());
  for (int axis = 0; axis < conv.size_size(); ++axis) {
    const int64_t window = (conv.filter(axis) - 1) * conv.dilation(axis) + 1;
    const int64_t padded = conv.size(axis) + 2 * conv.pad(axis);
    if (window > padded) {
      fail(Code::kInvalidArgument,
           "the filter spans {} and the padded input only {} (size {}, pad {}, filter {}, dilation {}); add padding",
           window, padded, conv.size(axis), conv.pad(axis), conv.filter(axis), conv.dilation(axis));
    }
    padded_pixels *= static_cast<double>(padded);
    terms *= static_cast<double>(conv.filter(axis));
  }
  if (std::max(padded_pixels, terms) > kLargestConvExtent) {
    fail(Code::kInvalidArgument, "the conv has {:.0f} padded pixels and {:.0f} terms in a sum; keep both under 2^31",
         padded_pixels, terms);
  }
}

void read_extensions(const Fields& fields, v1::Conv& conv) {
  if (const auto hidden = fields.find_extent("hidden")) conv.set_hidden(*hidden);
  if (const auto rows = fields.find_extent("gather")) conv.set_gather(*rows);
  if (const auto rows = fields.find_extent("scatter")) conv.set_scatter(*rows);
  const bool has_table = conv.has_gather() || conv.has_scatter();
  if (conv.pass() != v1::Conv::PASS_FPROP && (has_table || conv.has_hidden()))
    fail(Code::kInvalidArgument, "hidden, gather and scatter are for the forward pass; remove them, or remove pass=");
  if (has_table && conv.has_hidden())
    fail(Code::kInvalidArgument, "hidden does not go with gather or scatter; make each convolution its own problem");
  if (has_table && fields.find("layout"))
    fail(Code::kInvalidArgument, "layout does not go with gather or scatter; give T.strides instead");
  if (conv.has_scatter() && fields.find("inplace"))
    fail(Code::kInvalidArgument, "a scattered output has another shape than the epilogue's tensors; remove inplace=");
}

void check_conv_types(const v1::Problem& problem) {
  check_product_types(problem);
  for (const OperandRole role : {OperandRole::kGatherIndex, OperandRole::kScatterIndex}) {
    if (!has_operand(problem, role)) continue;
    const v1::Tensor& index = operand_of(problem, role);
    if (index.dtype() != v1::DATA_TYPE_I32 && index.dtype() != v1::DATA_TYPE_I64)
      fail(Code::kInvalidArgument, "{0} holds row numbers; make {0}.dtype i32 or i64", index.name());
    if (role == OperandRole::kScatterIndex) check_no_overlap(index);
  }
}

/// PyTorch's default: the last axis, which is the channels, lies second in memory.
LayoutWord channels_second(const v1::Tensor& tensor) {
  const int last = tensor.shape_size() - 1;
  std::vector<int64_t> strides(tensor.shape_size());
  int64_t stride = 1;
  for (int axis = last - 1; axis > 0; --axis) strides[axis] = std::exchange(stride, stride * tensor.shape(axis));
  strides[last] = stride;
  strides[0] = stride * tensor.shape(last);
  return {"layout=nchw", tensor.name(), strides, true};
}

std::vector<LayoutWord> all_channels_second(const v1::Problem& problem) {
  return {channels_second(operand_of(problem, OperandRole::kLeft)),
          channels_second(operand_of(problem, OperandRole::kRight)), channels_second(output_of(problem))};
}

/// Of x, w or y, where it is no table.
std::vector<int64_t> dense_shape(const v1::Conv& conv, char name) {
  std::vector<int64_t> shape = {name == 'w' ? filter_count(conv) : conv.n()};
  for (int axis = 0; axis < conv.size_size(); ++axis)
    shape.push_back(name == 'w' ? conv.filter(axis) : name == 'x' ? conv.size(axis) : output_extent(conv, axis));
  shape.push_back(name == 'w' ? conv.c() / conv.groups() : name == 'x' ? conv.c() : conv.k());
  return shape;
}

void add_conv_tensors(v1::Problem& problem) {
  const v1::Conv& conv = problem.conv();
  for (const char name : pass_of(conv).tensors) {
    std::vector<int64_t> shape = dense_shape(conv, name);
    if (name == 'x' && conv.has_gather()) shape = {conv.gather(), conv.c()};
    if (name == 'y' && conv.has_scatter()) shape = {conv.scatter(), conv.k()};
    add_operand(problem, {&name, 1}, shape);
  }
  if (conv.has_gather()) add_operand(problem, "x_index", dense_shape(conv, 'x')).mutable_shape()->RemoveLast();
  if (conv.has_scatter()) add_operand(problem, "y_index", dense_shape(conv, 'y')).mutable_shape()->RemoveLast();
  if (conv.has_hidden()) {
    std::vector<int64_t> shape(conv.size_size() + 2, 1);
    shape.front() = conv.k();
    shape.back() = conv.hidden();
    add_operand(problem, "w2", shape);
  }
}

std::vector<int64_t> conv_extents(const v1::Problem& problem) {
  return dense_shape(problem.conv(), pass_of(problem.conv()).tensors.back());
}

std::vector<LayoutWord> read_conv(const Fields& fields, v1::Problem& problem) {
  v1::Conv& conv = *problem.mutable_conv();
  conv.set_n(fields.required_extent("n", kNeededConvKeys));
  conv.set_c(fields.required_extent("c", kNeededConvKeys));
  conv.set_k(fields.required_extent("k", kNeededConvKeys));
  *conv.mutable_size() = read_axes(fields, "size", 0, 0, nullptr);
  *conv.mutable_filter() = read_axes(fields, "filter", conv.size_size(), 1, nullptr);
  *conv.mutable_stride() = read_axes(fields, "stride", conv.size_size(), 1, "1");
  *conv.mutable_pad() = read_axes(fields, "pad", conv.size_size(), 0, "0");
  *conv.mutable_dilation() = read_axes(fields, "dilation", conv.size_size(), 1, "1");
  conv.set_groups(fields.find_extent("groups").value_or(1));
  conv.set_pass(read_pass(fields));
  read_extensions(fields, conv);
  check_geometry(conv);
  add_conv_tensors(problem);

  const std::string layout = lower_case(fields.find("layout").value_or("nhwc"));
  if (layout == "nchw" || layout == "ncw" || layout == "ncdhw") return all_channels_second(problem);
  if (layout == "nhwc" || layout == "nwc" || layout == "ndhwc") return {};
  fail(Code::kInvalidArgument, "unknown layout '{}'; write layout=nhwc, layout=nchw or T.strides=", layout);
}

std::vector<std::string> conv_size_words(const v1::Problem& problem) {
  const v1::Conv& conv = problem.conv();
  std::vector<std::string> words = {fmt::format("n={}", conv.n()), fmt::format("c={}", conv.c()),
                                    fmt::format("k={}", conv.k()), "size=" + format_axes(conv.size()),
                                    "filter=" + format_axes(conv.filter())};
  if (conv.pass() != v1::Conv::PASS_FPROP) words.insert(words.begin(), fmt::format("pass={}", pass_of(conv).name));
  const auto add_axes = [&](std::string_view key, const AxisValues& values, int64_t usual) {
    if (std::ranges::count(values, usual) == values.size()) return;
    const bool alike = values.size() == conv.size_size() && std::ranges::count(values, values[0]) == values.size();
    words.push_back(fmt::format("{}={}", key, alike ? std::to_string(values[0]) : format_axes(values)));
  };
  add_axes("stride", conv.stride(), 1);
  add_axes("pad", conv.pad(), 0);
  add_axes("dilation", conv.dilation(), 1);
  if (conv.groups() != 0 && conv.groups() != 1) words.push_back(fmt::format("groups={}", conv.groups()));
  if (conv.has_hidden()) words.push_back(fmt::format("hidden={}", conv.hidden()));
  if (conv.has_gather()) words.push_back(fmt::format("gather={}", conv.gather()));
  if (conv.has_scatter()) words.push_back(fmt::format("scatter={}", conv.scatter()));
  return words;
}

/// The word stands for all three tensors, so it is written only if all three follow it.
std::vector<LayoutWord> conv_layout_words(const v1::Problem& problem) {
  if (problem.conv().has_gather() || problem.conv().has_scatter()) return {};
  std::vector<LayoutWord> words = all_channels_second(problem);
  for (int index = 0; const LayoutWord& word : words) {
    const v1::Tensor& tensor = problem.tensors(index++);
    if (canonical_strides(tensor, word.strides) != strides_of(tensor)) return {};
  }
  return words;
}

std::vector<std::string> conv_coordinates(const v1::Problem& problem) {
  const ConvPass& pass = pass_of(problem.conv());
  std::vector<std::string> names = {{pass.outer}};
  for (const char name : pass.spatial.substr(kMostSpatialAxes - problem.conv().size_size())) names.push_back({name});
  names.push_back({pass.inner});
  return names;
}

double conv_flops(const v1::Problem& problem) {
  const v1::Conv& conv = problem.conv();
  const int64_t group_channels = conv.c() / conv.groups();
  auto pixels = static_cast<double>(conv.n()), weights = static_cast<double>(filter_count(conv) * group_channels);
  for (int axis = 0; axis < conv.size_size(); ++axis) {
    pixels *= static_cast<double>(output_extent(conv, axis));
    weights *= static_cast<double>(conv.filter(axis));
  }
  return 2 * pixels * (weights + static_cast<double>(conv.hidden() * conv.k()));
}

int64_t conv_longest_sum(const v1::Problem& problem) {
  const v1::Conv& conv = problem.conv();
  int64_t taps = 1, output_pixels = conv.n();
  for (int axis = 0; axis < conv.size_size(); ++axis) {
    taps *= conv.filter(axis);
    output_pixels *= output_extent(conv, axis);
  }
  if (conv.pass() == v1::Conv::PASS_WGRAD) return output_pixels;
  const int64_t channels = conv.pass() == v1::Conv::PASS_DGRAD ? conv.k() : conv.c();
  return std::max(channels / conv.groups() * taps, conv.hidden());
}

NamedSizes conv_sizes(const v1::Problem& problem) {
  const v1::Conv& conv = problem.conv();
  NamedSizes sizes = {{"n", conv.n()}, {"c", conv.c()}, {"k", conv.k()}, {"groups", conv.groups()}};
  if (conv.has_hidden()) sizes.emplace_back("hidden", conv.hidden());
  return sizes;
}

SizePoint conv_size_point(const v1::Problem& problem) {
  const v1::Conv& conv = problem.conv();
  SizePoint point{fmt::format("conv {} {} {} {} {} {} {}", static_cast<int>(conv.pass()), format_axes(conv.filter()),
                              format_axes(conv.stride()), format_axes(conv.dilation()),
                              conv.groups() > 1 ? conv.c() / conv.groups() : 0, conv.has_gather(), conv.has_scatter()),
                  {log_size(conv.n()), log_size(conv.c()), log_size(conv.k())}};
  for (const int64_t size : conv.size()) point.position.push_back(log_size(size));
  if (conv.has_hidden()) point.position.push_back(log_size(conv.hidden()));
  return point;
}

}  // namespace

const Operation& conv_operation() {
  static const Operation kConv = {
      .name = "conv",
      .kind = v1::Problem::kConv,
      .form = [](const v1::Problem& problem) { return problem.conv().has_hidden() ? Form::kConvChain : Form::kConv; },
      .operands = {{OperandRole::kLeft},
                   {OperandRole::kRight},
                   {OperandRole::kOutput},
                   {OperandRole::kGatherIndex, [](const v1::Problem& problem) { return problem.conv().has_gather(); }},
                   {OperandRole::kScatterIndex,
                    [](const v1::Problem& problem) { return problem.conv().has_scatter(); }},
                   {OperandRole::kSecondRight, [](const v1::Problem& problem) { return problem.conv().has_hidden(); }}},
      .keys = {"n", "c", "k", "size", "filter", "stride", "pad", "dilation", "groups", "pass", "layout", "hidden",
               "gather", "scatter", "math", "activation"},
      .reserved_coordinates = {"n", "z", "p", "q", "k"},
      .read = read_conv,
      .size_words = conv_size_words,
      .layout_words = conv_layout_words,
      .check_types = check_conv_types,
      .coordinates = conv_coordinates,
      .extents = conv_extents,
      .longest_sum = conv_longest_sum,
      .flops = conv_flops,
      .sizes = conv_sizes,
      .size_point = conv_size_point,
  };
  return kConv;
}

}  // namespace warptune
