warptune_library(base SOURCES base/*.cc USES OpenSSL::Crypto absl::strings absl::time ${CMAKE_DL_LIBS})
target_link_libraries(warptune_base PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(warptune_base SYSTEM PRIVATE ${RAPIDJSON_INCLUDE})
# For warptune/error.h alone: nothing here waits for the generated messages.
target_include_directories(warptune_base PUBLIC ${PROJECT_SOURCE_DIR}/proto)

# A package names no folder of the machine that built it: on another, anyone might make that folder.
if(NOT WARPTUNE_PACKAGE)
  cmake_path(GET WARPTUNE_CUDA_INCLUDE PARENT_PATH cuda_root)
endif()
target_compile_definitions(warptune_base PRIVATE WARPTUNE_BUILD_CUDA="${cuda_root}")

warptune_library(csv SOURCES csv/*.cc USES warptune_base nlohmann_json::nlohmann_json ${CSV_LIBRARY})
warptune_library(expr SOURCES expr/*.cc USES warptune_base warptune_proto)
warptune_library(problem SOURCES problem/*.cc problem/*/*.cc USES warptune_expr)
warptune_library(launch SOURCES launch/*.cc launch/vendor/*.cc USES warptune_problem cudnn_headers cuda_headers)
warptune_library(spec SOURCES spec/*.cc USES warptune_problem)

# Only clients read a spec's files. Each holds this library and reads few, so its size matters more than its speed.
warptune_library(spec_files SOURCES spec/files/*.cc USES warptune_spec)
target_link_libraries(warptune_spec_files PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
target_compile_options(warptune_spec_files PRIVATE -Os)
