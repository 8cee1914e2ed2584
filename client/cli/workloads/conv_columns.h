// A convolution's geometry in the columns of a table, under the names that DeepBench, CUTLASS and PyTorch use.
#pragma once

#include "client/cli/workloads/table_reader.h"

namespace warptune::workloads {

bool has_conv_columns(const Header& header);

/// The selected row's operation and sizes, with no pass or type. Throws kInvalidArgument.
Words conv_geometry_words(TableReader& table);

}  // namespace warptune::workloads
