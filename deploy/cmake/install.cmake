# `cmake --install`. The parts find each other by these places, so the folders are fixed and only the prefix may change.
include(CMakePackageConfigHelpers)

add_library(warptune::client ALIAS warptune_client)
set_target_properties(warptune_client PROPERTIES EXPORT_NAME client)
target_compile_features(warptune_client INTERFACE cxx_std_20)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME warptune)
install(TARGETS warptune warptuned warptune-worker DESTINATION bin)
install(TARGETS warptune_client EXPORT warptune DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY client/include/warptune DESTINATION include)
install(FILES proto/warptune/error.h DESTINATION include/warptune)
install(DIRECTORY proto/warptune/v1 DESTINATION include/warptune)
install(DIRECTORY client/python/warptune DESTINATION lib/python3/dist-packages PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/doc/warptune)
install(DIRECTORY docs DESTINATION share/doc/warptune)

install(EXPORT warptune NAMESPACE warptune:: FILE warptuneConfig.cmake DESTINATION lib/cmake/warptune)
write_basic_package_version_file(warptuneConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/warptuneConfigVersion.cmake DESTINATION lib/cmake/warptune)
