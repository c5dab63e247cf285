cmake_minimum_required(VERSION 3.25)
project(tenfold VERSION 0.2.0 LANGUAGES C CXX)

option(TENFOLD_PYTHON "Build the Python extension" OFF)
option(TENFOLD_TESTS "Build the tests, examples and benchmark programs" OFF)
set(TENFOLD_SANITIZERS "" CACHE STRING "A list for -fsanitize, for the tests")
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(GNUInstallDirs)
include(cmake/highway.cmake)
find_package(Threads REQUIRED)
add_compile_options(-Wall -Wextra -Wno-psabi
  "$<$<CXX_COMPILER_ID:Clang>:-Wno-unknown-pragmas;-Wno-bitwise-instead-of-logical;-Wno-bitwise-conditional-parentheses>")

# The headers that NVRTC compiles travel inside the library.
file(GLOB embedded RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS
     include/tenfold/fields.hpp src/math/*.hpp src/cuda/kernels/*.hpp)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DHEADERS=${embedded}"
          -DOUTPUT=embedded.cpp -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  DEPENDS ${embedded} cmake/embed.cmake
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tenfold_engine OBJECT ${sources} embedded.cpp)
target_include_directories(tenfold_engine PUBLIC include src)
target_compile_definitions(tenfold_engine PRIVATE TENFOLD_VERSION="${PROJECT_VERSION}")
# Contraction into FMAs would make bits depend on the compiler. The other flags change no value,
# and let loops with comparisons and square roots vectorise.
target_compile_options(tenfold_engine PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2> -ffp-contract=off -fno-math-errno -fno-trapping-math)
file(GLOB simd_sources src/cpu/kernels/*.cpp)
# GCC would turn copying loops into memcpy, which forces vectors out of registers, and selections
# into branches, which vectorise badly or not at all. Nor would it lift a branch out of a long loop.
set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS
  "$<$<NOT:$<CONFIG:Debug>>:-O3>;$<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns;-fno-tree-pre;-fno-tree-sink;-fno-thread-jumps;--param=max-unswitch-insns=300>")
# Parsing the standard library would be half of the build.
set(standard_headers <algorithm> <complex> <filesystem> <functional> <map> <memory> <mutex> <optional>
    <span> <sstream> <string> <unordered_map> <vector>)
if(NOT TENFOLD_SANITIZERS)
  target_precompile_headers(tenfold_engine PRIVATE ${standard_headers})
  set_source_files_properties(${simd_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
else()
  # Each folder is one unit, which also shows an include that the precompiled ones would hide.
  set_target_properties(tenfold_engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(folder api base c cpu cuda expr plan)
    file(GLOB_RECURSE group src/${folder}/*.cpp)
    set_source_files_properties(${group} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  # Addresses to prefetch, and the "addresses" that are indices, lie outside any object on purpose.
  set(flags -fsanitize=${TENFOLD_SANITIZERS} -fno-sanitize=pointer-overflow -fno-sanitize-recover=all)
  target_compile_options(tenfold_engine PUBLIC ${flags})
  target_compile_definitions(tenfold_engine PRIVATE HWY_COMPILE_ONLY_STATIC)
  # Their 300,000 branches would take most of the fuzzer's time, and they parse nothing.
  set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
  target_link_options(tenfold_engine PUBLIC ${flags})
endif()
target_link_libraries(tenfold_engine PUBLIC highway_headers Threads::Threads ${CMAKE_DL_LIBS})

add_library(tenfold SHARED)
add_library(tenfold::tenfold ALIAS tenfold)
target_link_libraries(tenfold PRIVATE tenfold_engine)
target_link_options(tenfold PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
target_compile_features(tenfold INTERFACE cxx_std_20)
target_include_directories(tenfold INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
set_target_properties(tenfold PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(NOT SKBUILD)
  include(CMakePackageConfigHelpers)
  set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/tenfold")
  write_basic_package_version_file(tenfoldConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  file(RELATIVE_PATH TENFOLD_PC_TO_PREFIX "/${CMAKE_INSTALL_LIBDIR}/pkgconfig" "/")
  configure_file(cmake/tenfold.pc.in tenfold.pc @ONLY)
  install(TARGETS tenfold EXPORT tenfold)
  install(EXPORT tenfold NAMESPACE tenfold:: FILE tenfoldConfig.cmake DESTINATION "${package_dir}")
  install(DIRECTORY include/tenfold TYPE INCLUDE)
  install(FILES "${PROJECT_BINARY_DIR}/tenfoldConfigVersion.cmake" DESTINATION "${package_dir}")
  install(FILES "${PROJECT_BINARY_DIR}/tenfold.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endif()

if(TENFOLD_PYTHON)
  add_subdirectory(python)
endif()
if(TENFOLD_TESTS)
  add_subdirectory(tests)
endif()
