warptune_library(support
  SOURCES cuda_folders.cc cuda_release.cc disassembler.cc draft.cc files.cc hash.cc installation.cc output_file.cc
          paths.cc prefix_hash.cc printable.cc process.cc shared_library.cc trim.cc
  USES OpenSSL::Crypto ${CMAKE_DL_LIBS})

# For warptune/error.h alone: nothing here waits for the generated messages.
target_include_directories(warptune_support PUBLIC ${PROJECT_SOURCE_DIR}/proto)

# A package names no folder of the machine that built it: on another, anyone might make that folder.
if(NOT WARPTUNE_PACKAGE)
  cmake_path(GET WARPTUNE_CUDA_INCLUDE PARENT_PATH cuda_root)
endif()
target_compile_definitions(warptune_support PRIVATE WARPTUNE_BUILD_CUDA="${cuda_root}")
