//! Real servers, by way of `tests/services`.

use std::collections::BTreeMap;
use std::process::Command;

use crate::{Running, repository};

/// Whether the servers that come from conda-forge can be installed. If not, the test must return.
pub fn has_conda() -> bool {
    let is_there = Command::new("micromamba").arg("--version").output().is_ok();
    if !is_there {
        crate::say_skipped("micromamba");
    }
    is_there
}

/// Runs `tests/services` with these arguments, such as `start kafka`, and returns the settings it prints.
#[track_caller]
pub fn services(arguments: &str) -> BTreeMap<String, String> {
    let script = repository().join("tests/services");
    let output = Command::new(script).args(arguments.split(' ')).output().expect("running tests/services");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let setting = |line: &str| line.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    String::from_utf8_lossy(&output.stdout).lines().filter_map(setting).collect()
}

/// What a program in `tests/support` prints, with the jars of that installation.
#[track_caller]
pub fn java(
    installed: &str,
    class: &str,
    arguments: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>,
) -> String {
    let mut java = jvm(&services(&format!("install {installed}"))["CLASSPATH"]);
    java.arg(repository().join(format!("tests/support/{class}.java"))).args(arguments);
    Running::start(java).wait().expect(0).stdout
}

/// A JVM that starts quickly. Its class and arguments are still to come.
pub fn jvm(classpath: &str) -> Command {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-cp", classpath]);
    java
}
