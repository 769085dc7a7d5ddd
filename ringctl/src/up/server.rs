//! One server of `ringctl up`. It is this program under another name, so `up` needs no other installed.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use namering_common::position::ServerId;
use namering_serve::{InitialData, Plan, Role, ServerOptions, serve};

pub const PROGRAM_NAME: &str = "ringctl-up-server";
pub const DATA_FILE: &str = "data.txt";
/// Servers that have not yet ended may add files while the folder is being removed.
const REMOVAL_ATTEMPTS: usize = 20;

#[derive(Parser)]
struct Arguments {
    id: ServerId,
    folder: PathBuf,
    #[command(flatten)]
    options: ServerOptions,
}

pub fn main() -> ExitCode {
    let Arguments { id, folder, options } = Arguments::parse();
    let role = match options.join.clone() {
        Some(bootstrap) => Role::NameServer { bootstrap },
        None => Role::Bootstrap(InitialData::new(None, Some(folder.join(DATA_FILE)))),
    };
    // The input is a pipe from `up`, which the system closes even if `up` is killed.
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        remove(&folder);
        std::process::exit(0)
    });
    serve(&options, || Ok(Plan { id, port: options.port.unwrap_or(0), role }))
}

pub fn remove(folder: &Path) {
    (0..REMOVAL_ATTEMPTS).any(|_| std::fs::remove_dir_all(folder).is_ok() || !folder.exists());
}
