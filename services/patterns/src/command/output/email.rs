//! Sends matches by email, gathered into digests so that a busy query cannot flood a mailbox.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, MessageBuilder};
use lettre::{Message, SmtpTransport, Transport};

use crate::command::log::Log;

const QUEUE_LENGTH: usize = 1024;
const MAX_BODY_BYTES: usize = 1 << 20;
const SMTP_TIMEOUT: Duration = Duration::from_secs(8);

/// Matches tend to come in bursts, so the first waits this long for company.
const GATHERING: Duration = Duration::from_secs(1);

#[derive(Clone, clap::Args)]
pub struct EmailArgs {
    /// Send the matches to this address too; may be repeated
    #[arg(long, value_name = "ADDRESS", requires = "smtp")]
    email: Vec<Mailbox>,
    /// The sender's address [default: the first recipient]
    #[arg(long, value_name = "ADDRESS", requires = "email")]
    email_from: Option<Mailbox>,
    /// The shortest time between two emails
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    email_every: u32,
    /// smtps://USER:PASSWORD@HOST, smtp://USER:PASSWORD@HOST?tls=required, or smtp://HOST:PORT
    #[arg(long, value_name = "URL", env = "NAMERING_SMTP", hide_env_values = true)]
    smtp: Option<String>,
}

pub struct Mailer {
    lines: SyncSender<String>,
    thread: JoinHandle<Result<()>>,
}

impl Mailer {
    pub fn start(args: &EmailArgs, log: &Log) -> Result<Option<Self>> {
        let (Some(first), Some(url)) = (args.email.first(), &args.smtp) else { return Ok(None) };
        // The library's messages may repeat the URL, and with it the password.
        let transport = SmtpTransport::from_url(url)
            .map_err(|_| anyhow!("--smtp takes a URL such as smtps://USER:PASSWORD@HOST or smtp://HOST:PORT"))?
            .timeout(Some(SMTP_TIMEOUT))
            .build();
        let answers = transport.test_connection().map_err(|error| anyhow!("the SMTP server: {error}"))?;
        ensure!(answers, "the SMTP server does not answer");

        let from = args.email_from.as_ref().unwrap_or(first).clone();
        let headers = Message::builder().from(from).header(ContentType::TEXT_PLAIN);
        let courier = Courier {
            transport,
            headers: args.email.iter().cloned().fold(headers, MessageBuilder::to),
            interval: Duration::from_secs(args.email_every.into()),
            log: log.clone(),
            body: String::new(),
            matches: 0,
            left_out: 0,
        };
        let (lines, queue) = mpsc::sync_channel(QUEUE_LENGTH);
        Ok(Some(Self { lines, thread: thread::spawn(move || courier.run(&queue)) }))
    }

    pub fn add(&self, line: String) -> Result<()> {
        self.lines.send(line).context("email has stopped")
    }

    pub fn finish(self) -> Result<()> {
        drop(self.lines);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Courier {
    transport: SmtpTransport,
    headers: MessageBuilder,
    interval: Duration,
    log: Log,
    body: String,
    matches: u64,
    left_out: u64,
}

impl Courier {
    fn run(mut self, queue: &Receiver<String>) -> Result<()> {
        let mut due = Instant::now();
        loop {
            if self.matches == 0 {
                let Ok(line) = queue.recv() else { return Ok(()) };
                self.add(&line);
            }
            due = due.max(Instant::now() + GATHERING);
            while let Some(wait) = due.checked_duration_since(Instant::now()) {
                match queue.recv_timeout(wait) {
                    Ok(line) => self.add(&line),
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => return self.send(),
                }
            }
            if let Err(error) = self.send() {
                self.log.warn(format_args!("{error}; will try again"));
            }
            due = Instant::now() + self.interval;
        }
    }

    fn add(&mut self, line: &str) {
        self.matches += 1;
        if self.body.len() + line.len() < MAX_BODY_BYTES {
            self.body.extend([line, "\n"]);
        } else {
            self.left_out += 1;
        }
    }

    /// On failure the matches stay, for the next try.
    fn send(&mut self) -> Result<()> {
        let count = match self.matches {
            1 => "1 match".into(),
            many => format!("{many} matches"),
        };
        let mut body = self.body.clone();
        if self.left_out > 0 {
            body += &format!("Not listed, for lack of room: {}\n", self.left_out);
        }
        let message = self.headers.clone().subject(format!("namering: {count}")).body(body)?;
        self.transport.send(&message).map_err(|error| anyhow!("cannot email {count}: {error}"))?;
        (self.body, self.matches, self.left_out) = (String::new(), 0, 0);
        Ok(())
    }
}
