#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

/// The function `name`, of type `Type`, in the SharedLibrary that `library` gives. It is looked up at its first use.
#define WARPTUNE_FUNCTION(library, Type, name)                      \
  ([] {                                                             \
    static auto* const kFunction = (library).function<Type>(#name); \
    return kFunction;                                               \
  }())

namespace warptune {

/// One of NVIDIA's libraries, opened at run time and never closed.
class SharedLibrary {
 public:
  /// Opens the first of `names` that is loaded already or can be found where CUDA is installed.
  /// WARPTUNE_CUDA is searched first, then the loader's path, then the usual places. A stub is never taken.
  /// Throws kFailedPrecondition with `what` ("the NVIDIA driver") and `remedy` if there is none.
  SharedLibrary(std::initializer_list<std::string_view> names, std::string_view what, std::string_view remedy);

  /// Throws kFailedPrecondition if the library is too old to have the symbol.
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

  /// The file that was opened.
  [[nodiscard]] std::string file() const;

 private:
  void* symbol(const char* name) const;

  void* handle_ = nullptr;
  std::string what_;
};

/// Opens `stem`.so.13 or `stem`.so.12, but only the second on a driver for CUDA 12, which cannot load code from 13.
/// It does not start the driver. An error advises NVIDIA's `wheel`, which is its name for CUDA 13, and `other_remedy`.
SharedLibrary open_for_driver(std::string_view stem, std::string_view what, std::string_view wheel,
                              std::string_view other_remedy);

}  // namespace warptune
