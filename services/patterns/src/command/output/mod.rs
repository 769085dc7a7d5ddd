//! Where matches go.

mod email;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use namering_common::text::json_line;

use super::log::Log;
use crate::Report;
use email::{EmailArgs, Mailer};

#[derive(Clone, clap::Args)]
pub struct OutputArgs {
    /// Append the matches to this file too
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Do not print the matches
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    email: EmailArgs,
}

pub struct Outputs {
    /// Each with its name, for errors.
    writers: Vec<(String, BufWriter<Box<dyn Write>>)>,
    mailer: Option<Mailer>,
    json: bool,
    is_flushed: bool,
}

impl Outputs {
    pub fn open(args: &OutputArgs, terminal: Box<dyn Write>, json: bool, log: &Log) -> Result<Self> {
        let mailer = Mailer::start(&args.email, log)?;
        let mut writers = Vec::new();
        if let Some(path) = &args.output {
            let name = path.display().to_string();
            let file = File::options().create(true).append(true).open(path).context(name.clone())?;
            writers.push((name, BufWriter::new(Box::new(file) as Box<dyn Write>)));
        }
        if !args.quiet {
            writers.push(("standard output".into(), BufWriter::new(terminal)));
        }
        Ok(Self { writers, mailer, json, is_flushed: true })
    }

    pub fn write(&mut self, report: &Report<usize>) -> Result<()> {
        let line = if self.json { json_line(report) } else { report.to_string() };
        self.is_flushed = false;
        for (name, writer) in &mut self.writers {
            writeln!(writer, "{line}").with_context(|| name.clone())?;
        }
        self.mailer.as_ref().map_or(Ok(()), |mailer| mailer.add(line))
    }

    pub fn flush(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_flushed, true) {
            for (name, writer) in &mut self.writers {
                writer.flush().with_context(|| name.clone())?;
            }
        }
        Ok(())
    }

    /// Sends the email that is still waiting.
    pub fn close(self) -> Result<()> {
        self.mailer.map_or(Ok(()), Mailer::finish)
    }
}
