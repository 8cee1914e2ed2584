# The .deb: what install.cmake installs, and the service and notices, which a plain `cmake --install` leaves out.
install(FILES deploy/systemd/warptune.service DESTINATION /lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)
install(FILES deploy/systemd/server.toml DESTINATION /etc/warptune COMPONENT service EXCLUDE_FROM_ALL)
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${PROJECT_SOURCE_DIR}/deploy/notices.sh\"
  \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/share/doc/warptune/third-party\")" COMPONENT service EXCLUDE_FROM_ALL)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} warptune warptune / ${PROJECT_BINARY_DIR} warptune service /)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The warptune maintainers <root@localhost>" CACHE STRING "The .deb's Maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU kernel autotuning service")
set(CPACK_PACKAGE_DESCRIPTION "warptune finds the fastest correct GPU kernel for an operation, remembers it,
and hands it to any program that asks. This package has the server, the
command, and the C++ and Python clients. Compiling needs NVRTC 12.4 or later.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS adduser)
# NVRTC is opened at run time, and as often comes from pip or a toolkit's installer as from a package.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3 (>= 3.10), cuda-nvrtc-13-0 | cuda-nvrtc-12-9 | libnvrtc12")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/debian/)
include(CPack)
