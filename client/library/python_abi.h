// The part of CPython's stable ABI, as of 3.10, that shortcuts.cc calls. The symbols are weak, so the library needs no
// Python to be built or loaded, and takes them from whichever interpreter loads it.
#pragma once

#include <sys/types.h>

#include <memory>

// NOLINTBEGIN(readability-identifier-naming): these are CPython's names.
extern "C" {

struct PyObject;

struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* const* arguments, ssize_t count);
  int flags;
  const char* doc;
};

[[gnu::weak]] void Py_IncRef(PyObject*);
[[gnu::weak]] void Py_DecRef(PyObject*);
[[gnu::weak]] PyObject* Py_BuildValue(const char*, ...);
[[gnu::weak]] PyObject* PyErr_Occurred();
[[gnu::weak]] PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject* self, PyObject* module);
[[gnu::weak]] PyObject* PyBytes_FromStringAndSize(const char*, ssize_t);
[[gnu::weak]] void* PyLong_AsVoidPtr(PyObject*);
[[gnu::weak]] ssize_t PyLong_AsSsize_t(PyObject*);
[[gnu::weak]] ssize_t PyTuple_Size(PyObject*);
[[gnu::weak]] PyObject* PyTuple_GetItem(PyObject*, ssize_t);   ///< Its result is borrowed.
[[gnu::weak]] PyObject* PyDict_GetItem(PyObject*, PyObject*);  ///< Likewise, and null with no error if it is missing.
[[gnu::weak]] PyObject* PyObject_Type(PyObject*);
[[gnu::weak]] PyObject* PyObject_GetAttr(PyObject*, PyObject*);
[[gnu::weak]] PyObject* PyObject_GenericGetDict(PyObject*, void*);
[[gnu::weak]] PyObject* PyObject_CallObject(PyObject*, PyObject*);
[[gnu::weak]] PyObject* PyObject_CallFunctionObjArgs(PyObject*, ...);  ///< The first null ends the arguments.
[[gnu::weak]] int PyObject_RichCompareBool(PyObject*, PyObject*, int);
[[gnu::weak]] int PyObject_IsTrue(PyObject*);

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

namespace warptune::python {

constexpr int kFastCall = 0x80;  ///< METH_FASTCALL.
constexpr int kEqual = 2;        ///< Py_EQ.

struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};

/// A strong reference, or null.
using Object = std::unique_ptr<PyObject, Release>;

inline Object owned(PyObject* borrowed) {
  Py_IncRef(borrowed);
  return Object(borrowed);
}

/// Null if the function raises.
template <class... Objects>
Object call(PyObject* function, Objects*... arguments) {
  return Object(PyObject_CallFunctionObjArgs(function, arguments..., nullptr));
}

/// What a function returns for None, or null if an exception is pending.
inline PyObject* none_or_error() { return PyErr_Occurred() != nullptr ? nullptr : Py_BuildValue(""); }

}  // namespace warptune::python
