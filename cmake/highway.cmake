# Defines highway_headers, from an installed Highway, else conda-forge's, else its source.
# Nothing is linked. HWY_HEADER_ONLY needs 1.3.
find_package(hwy 1.3 CONFIG QUIET)
find_program(MICROMAMBA micromamba)
if(hwy_FOUND)
  get_target_property(folder hwy::hwy INTERFACE_INCLUDE_DIRECTORIES)
elseif(MICROMAMBA)
  set(folder "${PROJECT_BINARY_DIR}/libhwy/include")
  if(NOT EXISTS "${folder}/hwy")
    execute_process(
      COMMAND "${MICROMAMBA}" create --yes --quiet --prefix "${PROJECT_BINARY_DIR}/libhwy" --no-deps
              --override-channels --channel conda-forge "libhwy>=1.3"
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
else()
  include(FetchContent)
  # That subfolder has no CMakeLists.txt, so nothing is built.
  FetchContent_Declare(highway GIT_REPOSITORY https://github.com/google/highway GIT_TAG 1.3.0
                       SOURCE_SUBDIR hwy)
  FetchContent_MakeAvailable(highway)
  set(folder "${highway_SOURCE_DIR}")
endif()

add_library(highway_headers INTERFACE)
target_include_directories(highway_headers SYSTEM INTERFACE ${folder})
target_compile_definitions(highway_headers INTERFACE HWY_HEADER_ONLY)
