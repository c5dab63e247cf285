//! Finds an installed tenfold by pkg-config, or else builds the checkout around this crate.

use std::process::Command;
use std::{env, thread};

/// The folder of the library.
fn installed() -> Option<String> {
    let wanted = concat!("tenfold >= ", env!("CARGO_PKG_VERSION"));
    let output = Command::new("pkg-config").args(["--variable=libdir", wanted]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn built() -> String {
    let cmake = |arguments: &[&str]| {
        let status = Command::new("cmake").args(arguments).status();
        assert!(status.map_or(false, |status| status.success()), "cmake {arguments:?} failed");
    };
    let out = env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    let build = format!("{out}/build");
    let jobs = thread::available_parallelism().map_or(1, usize::from).to_string();
    for source in ["../CMakeLists.txt", "../cmake", "../include", "../src"] {
        println!("cargo:rerun-if-changed={source}");
    }
    cmake(&["-S", "..", "-B", &build, "-DCMAKE_INSTALL_LIBDIR=lib"]);
    cmake(&["--build", &build, "--parallel", &jobs]);
    cmake(&["--install", &build, "--prefix", &out]);
    format!("{out}/lib")
}

fn main() {
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
    let folder = installed().unwrap_or_else(built);
    println!("cargo:rustc-link-search=native={folder}");
    println!("cargo:rustc-link-lib=tenfold");
    println!("cargo:rustc-link-arg=-Wl,-rpath,{folder}");
    // A crate that uses this one gets it as DEP_TENFOLD_LIB, for an rpath of its own.
    println!("cargo:lib={folder}");
}
