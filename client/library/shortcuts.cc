// The native path of an accelerated layer. These functions check that a call is like an earlier one and repeat it,
// with no Python frame. They know nothing of PyTorch: client/python/warptune/_torch/shortcuts.py gives each a tuple of
// the objects to compare and to call, whose fields are listed here in the same order.
#include <array>
#include <cstdint>

#include "client/library/python_abi.h"

namespace warptune::client {
namespace {

using python::call;
using python::none_or_error;
using python::Object;
using python::owned;

enum class Repeat : uint8_t {
  kLayerType,
  kInputType,
  kParametersType,
  kNames,
  kSettings,
  kAttributes,
  kResults,
  kHasBias,
  kGuard,
  kAction,
  kExtras
};
enum class Name : uint8_t { kIsNested, kParameters, kWeight, kBias };
enum class Launch : uint8_t { kAddressOf, kAllocate, kStreamOf, kDevice, kRun, kHandle, kOrder, kHasBias };

constexpr ssize_t kMostExtras = 4;
constexpr size_t kHeaderWords = 4;  ///< Those of a CallHeader.
constexpr size_t kMostTensors = 4;
constexpr uintptr_t kAlignment = 16;

template <class Index>
PyObject* at(PyObject* tuple, Index index) {
  return PyTuple_GetItem(tuple, static_cast<ssize_t>(index));
}

bool is_true(PyObject* object) { return object != nullptr && PyObject_IsTrue(object) == 1; }

bool is_equal(PyObject* found, PyObject* wanted) {
  return found != nullptr && PyObject_RichCompareBool(found, wanted, python::kEqual) == 1;
}

bool has_type(PyObject* object, PyObject* type) {
  return object != nullptr && Object(PyObject_Type(object)).get() == type;
}

/// Triples stand end to end. These hold an owner, a name and the very object, since a proxy may equal what it wraps.
bool has_attributes(PyObject* triples) {
  for (ssize_t i = 0, size = PyTuple_Size(triples); i < size; i += 3) {
    if (Object(PyObject_GetAttr(at(triples, i), at(triples, i + 1))).get() != at(triples, i + 2)) return false;
  }
  return true;
}

/// The triples hold a function, its arguments and its result.
bool has_results(PyObject* triples) {
  for (ssize_t i = 0, size = PyTuple_Size(triples); i < size; i += 3) {
    const Object found(PyObject_CallObject(at(triples, i), at(triples, i + 1)));
    if (!is_equal(found.get(), at(triples, i + 2))) return false;
  }
  return true;
}

/// The settings are triples of a name, whether the layer has it, and its value if so.
bool has_settings(PyObject* members, PyObject* settings) {
  for (ssize_t i = 0, size = PyTuple_Size(settings); i < size; i += 3) {
    const Object found = owned(PyDict_GetItem(members, at(settings, i)));
    if (is_true(at(settings, i + 1)) ? !is_equal(found.get(), at(settings, i + 2)) : found != nullptr) return false;
  }
  return true;
}

/// `shortcut(layer, input)`: the action's result, or None if anything has changed.
PyObject* repeat(PyObject* state, PyObject* const* arguments, ssize_t count) {
  if (count != 2) return none_or_error();
  PyObject *const layer = arguments[0], *const input = arguments[1], *const names = at(state, Repeat::kNames);
  if (!has_type(layer, at(state, Repeat::kLayerType)) || !has_type(input, at(state, Repeat::kInputType))) {
    return none_or_error();
  }
  // PyTorch's guard would abort the process on a nested tensor.
  const Object is_nested(PyObject_GetAttr(input, at(names, Name::kIsNested)));
  if (is_nested == nullptr || is_true(is_nested.get())) return none_or_error();

  const Object members(PyObject_GenericGetDict(layer, nullptr));
  if (members == nullptr || !has_settings(members.get(), at(state, Repeat::kSettings)) ||
      !has_attributes(at(state, Repeat::kAttributes)) || !has_results(at(state, Repeat::kResults))) {
    return none_or_error();
  }

  PyObject* const parameters = PyDict_GetItem(members.get(), at(names, Name::kParameters));
  if (!has_type(parameters, at(state, Repeat::kParametersType))) return none_or_error();
  const Object weight = owned(PyDict_GetItem(parameters, at(names, Name::kWeight)));
  const Object bias = owned(PyDict_GetItem(parameters, at(names, Name::kBias)));
  const bool has_bias = is_true(at(state, Repeat::kHasBias));
  if (weight == nullptr || bias == nullptr || (!has_bias && bias != Object(none_or_error())) ||
      !is_true(call(at(state, Repeat::kGuard), input, weight.get(), has_bias ? bias.get() : nullptr).get())) {
    return none_or_error();
  }

  std::array<PyObject*, kMostExtras> extras{};
  PyObject* const given = at(state, Repeat::kExtras);
  for (ssize_t i = 0; i < kMostExtras && i < PyTuple_Size(given); ++i) extras[i] = at(given, i);
  return call(at(state, Repeat::kAction), input, weight.get(), bias.get(), extras[0], extras[1], extras[2], extras[3])
      .release();
}

/// False if the function raises.
bool read_pointer(PyObject* function, PyObject* argument, void*& pointer) {
  const Object number = call(function, argument);
  pointer = number == nullptr ? nullptr : PyLong_AsVoidPtr(number.get());
  return PyErr_Occurred() == nullptr;
}

/// `action(input, weight, bias)`: allocates the output and queues a launch that needs no scratch. None if a tensor is
/// misaligned or the launch fails, for the general path to handle.
PyObject* launch(PyObject* state, PyObject* const* arguments, ssize_t count) {
  if (count != 3) return none_or_error();
  PyObject *const address_of = at(state, Launch::kAddressOf), *const order = at(state, Launch::kOrder);
  const size_t inputs = is_true(at(state, Launch::kHasBias)) ? 3 : 2;
  std::array<void*, kMostTensors> addresses{};
  for (size_t i = 0; i < inputs; ++i) {
    if (!read_pointer(address_of, arguments[i], addresses[i])) return nullptr;
    if (reinterpret_cast<uintptr_t>(addresses[i]) % kAlignment != 0) return none_or_error();
  }
  Object output = call(at(state, Launch::kAllocate));
  std::array<void*, kHeaderWords + kMostTensors> block{PyLong_AsVoidPtr(at(state, Launch::kHandle))};
  if (output == nullptr || !read_pointer(address_of, output.get(), addresses[inputs]) ||
      !read_pointer(at(state, Launch::kStreamOf), at(state, Launch::kDevice), block[1])) {
    return nullptr;
  }
  for (size_t i = 0; i <= inputs; ++i) block[kHeaderWords + i] = addresses[PyLong_AsSsize_t(at(order, i))];

  const auto size = static_cast<ssize_t>((kHeaderWords + inputs + 1) * sizeof(void*));
  const Object bytes(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(block.data()), size));
  const Object code = bytes == nullptr ? nullptr : call(at(state, Launch::kRun), bytes.get());
  return code == nullptr || is_true(code.get()) ? none_or_error() : output.release();
}

}  // namespace

// Each makes a Python function of a tuple, and must be called with the GIL held.
#pragma GCC visibility push(default)
extern "C" {

PyObject* warptune_python_shortcut(PyObject* state) {
  static PyMethodDef method = {"shortcut", repeat, python::kFastCall, nullptr};
  return PyCFunction_NewEx(&method, state, nullptr);
}

PyObject* warptune_python_launch(PyObject* state) {
  static PyMethodDef method = {"launch", launch, python::kFastCall, nullptr};
  return PyCFunction_NewEx(&method, state, nullptr);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace warptune::client
