// A custom kernel's tensors. Their shapes, strides and types may depend on some of its parameters, and one value for
// each of those is a *layout*, written as "KEY=VALUE,...". Each function throws kInvalidArgument for a mistake.
#pragma once

#include <string>
#include <vector>

#include "core/spec/formula.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::spec {

/// The type that a parameter or a size names, in the problems' words or in C++'s.
v1::DataType type_named_by(const std::string& name, const Names& names);

v1::Tensor tensor_of(const v1::Kernel::Buffer& buffer, const Names& names);

/// The same elements with no gaps, row by row.
v1::Tensor densely(v1::Tensor tensor);
bool is_dense(const v1::Tensor& tensor);

/// Throws unless data of this shape suits the tensor. Axes of extent 1 are ignored, and a vector matches any shape with
/// as many elements.
void check_file_shape(std::vector<int64_t> in_file, const v1::Tensor& tensor);

/// All the layouts, whatever the constraints, with the default first. If no tensor depends on a parameter, that is "".
std::vector<std::string> layouts_of(const v1::Kernel& kernel);

/// That of a configuration that has every parameter.
std::string layout_of(const v1::Kernel& kernel, std::string_view config);

/// The problem's sizes, and the layout's parameters.
Names names_in_layout(const v1::Problem& problem, std::string_view layout);

/// A bound problem with the tensors of another layout, and only that layout's cases.
v1::Problem in_layout(v1::Problem problem, std::string_view layout);

}  // namespace warptune::spec
