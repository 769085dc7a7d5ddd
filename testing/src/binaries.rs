//! Finds the programs, building them first: Cargo builds no other package's binaries for a test.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Names a folder of programs that are already built.
const FOLDER_VARIABLE: &str = "NAMERING_BIN";

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| match std::env::var_os(FOLDER_VARIABLE) {
    Some(folder) => workspace().join(folder),
    None => build(),
});

pub(crate) fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this package is in the workspace")
}

pub(crate) fn path_of(program: &str) -> PathBuf {
    FOLDER.join(program)
}

fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    // With --tests, features are chosen as `cargo test` chose them, so its libraries are reused.
    cargo.current_dir(workspace()).args(["build", "--workspace", "--bins", "--tests", "--message-format=json"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // Build scripts watch the variables that Cargo has set for this test, and would run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().expect("cargo runs");
    assert!(output.status.success(), "the programs do not build:\n{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let mut programs = messages.flatten().filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    let mut folder = programs.find(|path| path.ends_with("ringctl")).expect("cargo reports the programs");
    folder.pop();
    folder
}
