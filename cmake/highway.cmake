# Defines hwy::hwy: an installed Highway, else conda-forge's, else one built from source.
# TENFOLD_BUNDLED_HIGHWAY is the shared library to ship beside ours, where that is needed.
find_package(hwy 1.2 CONFIG QUIET)
if(hwy_FOUND)
  return()
endif()

find_program(MICROMAMBA micromamba)
if(MICROMAMBA)
  set(prefix "${PROJECT_BINARY_DIR}/highway")
  if(NOT EXISTS "${prefix}/lib/libhwy.so.1")
    execute_process(
      COMMAND "${MICROMAMBA}" create --yes --quiet --prefix "${prefix}-env" --override-channels
              --channel conda-forge "libhwy>=1.2"
      COMMAND_ERROR_IS_FATAL ANY)
    # Apart from the environment's own C++ runtime, which must not shadow the system's.
    file(COPY "${prefix}-env/include/hwy" DESTINATION "${prefix}/include")
    file(MAKE_DIRECTORY "${prefix}/lib")
    file(COPY_FILE "${prefix}-env/lib/libhwy.so.1" "${prefix}/lib/libhwy.so.1")
    file(REMOVE_RECURSE "${prefix}-env")
  endif()
  set(TENFOLD_BUNDLED_HIGHWAY "${prefix}/lib/libhwy.so.1")
  add_library(hwy::hwy SHARED IMPORTED)
  set_target_properties(hwy::hwy PROPERTIES
    IMPORTED_LOCATION "${TENFOLD_BUNDLED_HIGHWAY}"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include"
    INTERFACE_COMPILE_DEFINITIONS HWY_SHARED_DEFINE)
  return()
endif()

include(FetchContent)
foreach(part CONTRIB EXAMPLES INSTALL TESTS)
  set(HWY_ENABLE_${part} OFF CACHE BOOL "")
endforeach()
set(HWY_FORCE_STATIC_LIBS ON CACHE BOOL "")
FetchContent_Declare(highway GIT_REPOSITORY https://github.com/google/highway GIT_TAG 1.2.0 SYSTEM)
FetchContent_MakeAvailable(highway)
add_library(hwy::hwy ALIAS hwy)
