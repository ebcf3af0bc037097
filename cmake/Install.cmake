# What `cmake --install`, CPack and the Python wheel hold. Every path inside is relative, so the tree can be moved.

# kerndial-build-backend caches under this key, so that no backend meets a plugin with other headers.
file(GLOB headers "${PROJECT_SOURCE_DIR}/abi/kerndial/*.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(digest)
foreach(header IN LISTS headers)
  file(READ "${header}" text)
  string(SHA256 digest "${digest}${text}")
endforeach()
string(SUBSTRING ${digest} 0 12 digest)
set(plugin_key ${PROJECT_VERSION}-${digest})
set_property(SOURCE hosts/cli/serve/llama.c TARGET_DIRECTORY kerndial-cli
             PROPERTY COMPILE_DEFINITIONS KD_PLUGIN_KEY="${plugin_key}")

if(SKBUILD)
  install(TARGETS kerndial kerndial-cli DESTINATION kerndial COMPONENT python)
  install(DIRECTORY configs/ DESTINATION kerndial/kerndial-configs COMPONENT python)
  return()
endif()

include(CMakePackageConfigHelpers)
set(templates "${CMAKE_CURRENT_LIST_DIR}/install")
set(generated "${PROJECT_BINARY_DIR}/install")
set(data "${CMAKE_INSTALL_DATADIR}/kerndial")

install(TARGETS kerndial kerndial-cli LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
install(DIRECTORY abi/kerndial TYPE INCLUDE)
configure_file("${templates}/Docs.cmake.in" "${generated}/Docs.cmake" @ONLY)
install(SCRIPT "${generated}/Docs.cmake")

file(GLOB configs CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/configs/*.yaml")
configure_file("${templates}/KeepEdits.cmake.in" "${generated}/KeepEdits.cmake" @ONLY)
install(SCRIPT "${generated}/KeepEdits.cmake")
install(FILES configs/schema.json DESTINATION "${data}/configs")

file(RELATIVE_PATH lib_to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(RELATIVE_PATH lib_to_bin "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_BINDIR}")
file(RELATIVE_PATH lib_to_data "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_DATADIR}")
configure_file("${templates}/kerndial.pc.in" "${generated}/kerndial.pc" @ONLY)
configure_file("${templates}/kerndial-config.cmake.in" "${generated}/kerndial-config.cmake" @ONLY)
write_basic_package_version_file("${generated}/kerndial-config-version.cmake" COMPATIBILITY SameMajorVersion)
install(FILES "${generated}/kerndial.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES "${generated}/kerndial-config.cmake" "${generated}/kerndial-config-version.cmake"
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/kerndial")

# The backend's source, and the script that compiles it for another ggml: one for the build folder, and one to install.
install(DIRECTORY hosts/ggml DESTINATION "${data}" FILES_MATCHING PATTERN *.c PATTERN *.h PATTERN *.def)
function(kd_configure_builder folder runs_in sources includes)
  file(RELATIVE_PATH to_sources "${runs_in}" "${sources}")
  file(RELATIVE_PATH to_includes "${runs_in}" "${includes}")
  configure_file("${templates}/kerndial-build-backend.in" "${folder}/kerndial-build-backend" @ONLY)
endfunction()
file(REAL_PATH "${PROJECT_BINARY_DIR}" real_build)
kd_configure_builder("${PROJECT_BINARY_DIR}" "${real_build}" "${PROJECT_SOURCE_DIR}/hosts/ggml" "${PROJECT_SOURCE_DIR}/abi")
kd_configure_builder("${generated}" "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_DATADIR}/kerndial/ggml"
                     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
install(PROGRAMS "${generated}/kerndial-build-backend" TYPE BIN)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# As conffiles, edited configs survive an upgrade of the package.
list(TRANSFORM configs REPLACE "^.*/(.*)$" "/usr/${data}/configs/\\1\n" OUTPUT_VARIABLE conffiles)
file(WRITE "${generated}/conffiles" ${conffiles})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "the kerndial authors" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION "The plugin with its GPU kernels, its headers and configs, and the kerndial command.")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc, libc6-dev, curl, ca-certificates, python3-pip") # for kerndial-build-backend
set(CPACK_DEBIAN_PACKAGE_SUGGESTS llama.cpp-tools)
if(TARGET ggml-soname) # the backend's libggml is its host's, and no package's
  get_target_property(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ggml-soname LIBRARY_OUTPUT_DIRECTORY)
endif()
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${generated}/conffiles")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
