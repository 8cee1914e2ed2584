#include "client/cli/workloads/conv_columns.h"

#include <array>

#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune::workloads {
namespace {

const ColumnNames kImageColumn = {"n", "batch", "batch_size"};
const ColumnNames kInputChannelColumn = {"c", "c_in", "in_channels"};
const ColumnNames kOutputChannelColumn = {"k", "c_out", "out_channels"};
const ColumnNames kFilterColumn = {"filter", "filter_size", "kernel_size"};
const ColumnNames kWidthColumn = {"w", "width", "in_w"};
const ColumnNames kFilterWidthColumn = {"filter_w", "s", "fil_w", "kernel_w", "kw"};

/// Depth, height and width.
using AxisValues = std::array<std::optional<int64_t>, 3>;

/// KEY=DxHxW, from a column for each axis that `size` has, or else from one for all.
void append_axes(std::string_view key, const std::optional<std::string>& whole, const AxisValues& values,
                 const AxisValues& size, Words& words) {
  std::vector<std::string> parts;
  for (size_t axis = 0; axis < values.size(); ++axis) {
    if (values[axis] && (size[axis] || !size.back())) parts.push_back(std::to_string(*values[axis]));
  }
  for (size_t axis = 0; axis < values.size() && !parts.empty(); ++axis) {
    if (size[axis] && !values[axis]) fail(Code::kInvalidArgument, "the row has no {}_{}", key, "dhw"[axis]);
  }
  if (!parts.empty() && whole) fail(Code::kInvalidArgument, "{} is given for all axes and for each; keep one", key);
  if (!parts.empty() || whole) words.push_back(fmt::format("{}={}", key, whole.value_or(join(parts, "x"))));
}

}  // namespace

bool has_conv_columns(const Header& header) {
  return header.has(kImageColumn) && header.has(kInputChannelColumn) && header.has(kOutputChannelColumn) &&
         (header.has({"size"}) || header.has(kWidthColumn)) &&
         (header.has(kFilterColumn) || header.has(kFilterWidthColumn));
}

Words conv_geometry_words(TableReader& table) {
  Words words = {"conv", fmt::format("n={}", table.number(kImageColumn)),
                 fmt::format("c={}", table.number(kInputChannelColumn)),
                 fmt::format("k={}", table.number(kOutputChannelColumn))};
  const auto axis = [&](ColumnNames names) {
    return table.header().has(names) ? std::optional(table.number(names)) : std::nullopt;
  };
  const AxisValues size = {table.find_number({"d", "depth", "in_d"}), axis({"h", "height", "in_h"}),
                           axis(kWidthColumn)};
  append_axes("size", table.find({"size"}), size, size, words);
  // Beside r and s, CUTLASS has the filter's type in a column called Filter.
  if (table.header().has(kFilterColumn) && table.header().has({"s"}) && !table.header().has({"r"}))
    fail(Code::kInvalidArgument, "the columns filter and s both give the filter's width; call a stride `stride`");
  append_axes("filter", table.header().has(kFilterWidthColumn) ? std::nullopt : table.find(kFilterColumn),
              {size[0] ? axis({"filter_d", "t", "fil_d", "kernel_d", "kd"}) : std::nullopt,
               axis({"filter_h", "r", "fil_h", "kernel_h", "kh"}), axis(kFilterWidthColumn)},
              size, words);
  const auto append_if_given = [&](ColumnNames whole, ColumnNames depth, ColumnNames height, ColumnNames width) {
    append_axes(*whole.begin(), table.find(whole),
                {table.find_number(depth), table.find_number(height), table.find_number(width)}, size, words);
  };
  append_if_given({"stride"}, {"stride_d"}, {"stride_h", "u"}, {"stride_w", "v"});
  append_if_given({"pad", "padding"}, {"pad_d", "padding_d"}, {"pad_h", "padding_h"}, {"pad_w", "padding_w"});
  append_if_given({"dilation"}, {"dilation_d"}, {"dilation_h"}, {"dilation_w"});
  if (const auto groups = table.find_number({"groups", "g", "group_count"})) {
    words.push_back(fmt::format("groups={}", *groups));
  }
  return words;
}

}  // namespace warptune::workloads
