#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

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
  /// WARPTUNE_CUDA is searched first, then `preferred`, the loader's path and the usual places. A stub is never taken.
  /// Throws kFailedPrecondition with `what` ("the NVIDIA driver") and `remedy` if there is none.
  SharedLibrary(std::initializer_list<std::string_view> names, std::string_view what, std::string_view remedy,
                const std::vector<std::filesystem::path>& preferred = {});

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
                              std::string_view other_remedy, const std::vector<std::filesystem::path>& preferred = {});

/// Loads a library by its path or its name, so that a later SharedLibrary of its name is this copy. Does nothing if it
/// cannot.
void load_ahead(const std::string& file);

}  // namespace warptune
