# A user's project. test_installs.py builds it against an installed warptune.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES CXX)

find_package(warptune 0.1 REQUIRED)
add_executable(consumer consumer.cc)
target_link_libraries(consumer PRIVATE warptune::client)
