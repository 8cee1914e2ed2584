set(check_layers ${PROJECT_SOURCE_DIR}/deploy/cmake/check_layers.cmake)
add_test(NAME layers COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${check_layers})

set(backward ${CMAKE_CURRENT_BINARY_DIR}/backward)
file(WRITE ${backward}/tuner/search.h "")
file(WRITE ${backward}/kernels/family.cc "#include \"tuner/search.h\"\n")
add_test(NAME layers_reject_a_backward_include COMMAND ${CMAKE_COMMAND} -DROOT=${backward} -P ${check_layers})
set_tests_properties(layers_reject_a_backward_include PROPERTIES
  PASS_REGULAR_EXPRESSION "kernels/family.cc may not include tuner/search.h")
