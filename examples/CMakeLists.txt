add_executable(example_gemm gemm.cc)
target_link_libraries(example_gemm PRIVATE warptune::client cuda_headers)
