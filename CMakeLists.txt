cmake_minimum_required(VERSION 3.25)

# The version is written once, in the Python package.
set(version_file ${CMAKE_CURRENT_SOURCE_DIR}/client/python/warptune/_version.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_file})
file(STRINGS ${version_file} version REGEX "^__version__")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(warptune VERSION ${version} LANGUAGES CXX)

option(WARPTUNE_TESTS "Build the tests" OFF)
option(WARPTUNE_PACKAGE "Build for other machines" OFF)
option(WARPTUNE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(deploy/cmake/dependencies.cmake)
include(deploy/cmake/targets.cmake)

add_subdirectory(proto)
add_subdirectory(core)
add_subdirectory(kernels)
add_subdirectory(client)
add_subdirectory(tuner)
add_subdirectory(server)
add_subdirectory(examples)

# What a user runs, without the tests.
warptune_programs_under(${PROJECT_SOURCE_DIR} programs)
add_custom_target(programs DEPENDS ${programs})

warptune_glue(warptune_service)

include(deploy/cmake/install.cmake)
include(deploy/cmake/debian.cmake)

if(WARPTUNE_TESTS)
  enable_testing()
  add_subdirectory(test)
  add_subdirectory(bench)

  warptune_programs_under(${PROJECT_SOURCE_DIR}/test/gpu gpu_tests)
  add_custom_target(gpu_tests DEPENDS ${gpu_tests})
endif()
