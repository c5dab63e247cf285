//! Has the C compiler check each constant, size, offset and signature against `tenfold.h`.

use super::*;
use std::io::Write;
use std::process::{Command, Stdio};

const HEADER: &str = include_str!("../../../include/tenfold/tenfold.h");

pub trait Spelled {
    fn in_c() -> String;
}
spelled!(() => "void", c_void => "void", c_char => "char", usize => "size_t", f64 => "double");
spelled!(i32 => "int32_t", i64 => "int64_t", [u64; 4] => "uint64_t[4]");
spelled!(tenfold_sink => "tenfold_sink");
spelled!(tenfold_callback => "void (*)(const void*, int64_t, int64_t, void*)");
spelled!(tenfold_done => "void (*)(void*, tenfold_status, const char*)");

impl<T: Spelled> Spelled for *const T {
    fn in_c() -> String {
        format!("{} const*", T::in_c())
    }
}
impl<T: Spelled> Spelled for *mut T {
    fn in_c() -> String {
        format!("{}*", T::in_c())
    }
}

fn has_type(expression: &str, spelling: &str) -> String {
    format!("__builtin_types_compatible_p(__typeof__({expression}), {spelling})")
}

pub fn field<S, F: Spelled>(owner: &str, name: &str, whole: &S, part: &F) -> String {
    let name = name.trim_start_matches("r#");
    let offset = part as *const F as usize - whole as *const S as usize;
    let typed = has_type(&format!("(({owner}*)0)->{name}"), &F::in_c());
    format!("offsetof({owner}, {name}) == {offset} && {typed}")
}

pub fn function(name: &str, result: String, arguments: &[String]) -> String {
    has_type(name, &format!("{result}({})", arguments.join(", ")))
}

fn facts() -> Vec<String> {
    let constants = CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}"));
    constants.chain(facts_of_structs()).chain(facts_of_functions()).collect()
}

fn holds(facts: &[String]) -> Result<(), String> {
    let mut compiler = Command::new("cc")
        .args(["-xc", "-fsyntax-only", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut source = compiler.stdin.take().unwrap();
    writeln!(source, "{HEADER}").unwrap();
    for fact in facts {
        writeln!(source, "_Static_assert({fact}, \"{fact}\");").unwrap();
    }
    drop(source);
    let output = compiler.wait_with_output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    output.status.success().then_some(()).ok_or(log)
}

#[test]
fn the_declarations_are_those_of_the_header() {
    holds(&facts()).unwrap_or_else(|log| panic!("{log}"));
    assert!(holds(&[function("tenfold_set_num_threads", i32::in_c(), &[i64::in_c()])]).is_err());
}

#[test]
fn no_name_of_the_header_is_missing() {
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').map(String::from).collect()
    };
    let ours = words(include_str!("../sys.rs"));
    for name in words(HEADER) {
        let is_declared = name.to_lowercase().starts_with("tenfold_") && name != "TENFOLD_H";
        assert!(!is_declared || ours.contains(&name), "{name} is missing");
    }
}
