set(check_layers ${PROJECT_SOURCE_DIR}/deploy/cmake/check_layers.cmake)
add_test(NAME layers COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${check_layers})

set(backward ${CMAKE_CURRENT_BINARY_DIR}/backward)
file(WRITE ${backward}/tuner/search.h "")
file(WRITE ${backward}/kernels/family.cc "#include \"tuner/search.h\"\n")
add_test(NAME layers_reject_a_backward_include COMMAND ${CMAKE_COMMAND} -DROOT=${backward} -P ${check_layers})
set_tests_properties(layers_reject_a_backward_include PROPERTIES
  PASS_REGULAR_EXPRESSION "kernels/family.cc may not include tuner/search.h")

# Every family and the reference kernels, with the oldest NVRTC that is supported. deploy/setup.sh --tests installs it.
set(cuda_12 ${PROJECT_SOURCE_DIR}/.deps/cuda-12.4)
add_test(NAME catalog_with_cuda_12 COMMAND catalog_test --gtest_filter=Compiling.*:*Portable/80-*Variants*:*Epilogues)
add_test(NAME check_with_cuda_12 COMMAND check_test --gtest_filter=*OldestGpu*)
set_tests_properties(catalog_with_cuda_12 check_with_cuda_12 PROPERTIES
  ENVIRONMENT WARPTUNE_CUDA=${cuda_12} REQUIRED_FILES ${cuda_12}/lib/libnvrtc.so.12)
