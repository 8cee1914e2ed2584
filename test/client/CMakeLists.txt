add_subdirectory(workloads)

warptune_test(client SOURCES client_test.cc USES warptune_client)
add_dependencies(client_test warptuned warptune-worker)

add_library(fake_driver MODULE fake_driver.cc)
set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/fake_driver)
target_link_libraries(fake_driver PRIVATE cuda_headers)

add_library(fake_cudnn SHARED fake_cudnn.cc)
set_target_properties(fake_cudnn PROPERTIES OUTPUT_NAME cudnn SOVERSION 9 CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/fake_cudnn)
target_link_libraries(fake_cudnn PRIVATE ${CMAKE_DL_LIBS})
