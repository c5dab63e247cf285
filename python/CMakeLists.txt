find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             OPTIONAL_COMPONENTS Development.SABIModule)

function(find_python_package name variable)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()
find_python_package(nanobind nanobind_folder)
find_python_package(tvm_ffi tvm_ffi_folder) # For its dlpack.h.
find_python_package(jaxlib jaxlib_folder) # For the header of XLA's foreign function interface.
find_package(nanobind CONFIG REQUIRED PATHS "${nanobind_folder}/cmake")
find_path(DLPACK_INCLUDE dlpack/dlpack.h REQUIRED NO_DEFAULT_PATH
          PATHS "${tvm_ffi_folder}/include" "${tvm_ffi_folder}/3rdparty/dlpack/include")

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(_core PRIVATE -O2)
target_include_directories(_core SYSTEM PRIVATE "${DLPACK_INCLUDE}" "${jaxlib_folder}/include")
target_link_libraries(_core PRIVATE tenfold_engine Python::NumPy)
target_link_options(_core PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")

if(SKBUILD)
  install(TARGETS _core DESTINATION tenfold)

  # The licences that NOTICE names. robin-map's is the comment that opens its header.
  # TENFOLD_LICENSES lists those of a toolchain whose libraries are linked in.
  file(GLOB nanobind_license "${nanobind_folder}-*.dist-info/licenses/LICENSE")
  file(COPY_FILE "${nanobind_license}" "${CMAKE_CURRENT_BINARY_DIR}/nanobind.txt")
  file(READ "${nanobind_folder}/ext/robin_map/include/tsl/robin_map.h" header)
  string(FIND "${header}" "#ifndef" length)
  string(SUBSTRING "${header}" 0 ${length} robin_map_license)
  file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt" "${robin_map_license}")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/nanobind.txt" "${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt"
          ${TENFOLD_LICENSES} DESTINATION "${SKBUILD_METADATA_DIR}/licenses")
else()
  # The build folder's python/ holds an importable package, whose sources are links.
  set(package "${CMAKE_CURRENT_BINARY_DIR}/tenfold")
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  file(MAKE_DIRECTORY "${package}")
  file(GLOB modules CONFIGURE_DEPENDS tenfold/*.py)
  foreach(module IN LISTS modules)
    cmake_path(GET module FILENAME name)
    file(RELATIVE_PATH link "${package}" "${module}")
    file(CREATE_LINK "${link}" "${package}/${name}" SYMBOLIC)
  endforeach()
endif()
