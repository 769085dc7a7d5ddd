//! What a connection does with each command, given what it was told before.

use super::backlog::{Backlog, Due};
use super::commands::{Command, Run};
use super::handshake::{self, Caller};
use super::local::LocalReads;
use super::request::Words;
use super::transaction::Transaction;
use super::value::{Failure, Output, Value};

pub struct Session {
    pub caller: Caller,
    pub backlog: Backlog,
    pub output: Output,
    /// No more commands are taken. The connection ends once its replies are sent.
    pub ending: bool,
    transaction: Option<Transaction>,
}

impl Session {
    pub fn new(caller: Caller) -> Session {
        Session { caller, backlog: Backlog::default(), output: Output::default(), ending: false, transaction: None }
    }

    pub fn held_bytes(&self) -> usize {
        let queued_bytes = self.transaction.as_ref().map_or(0, |transaction| transaction.held_bytes);
        self.output.bytes.len() + self.backlog.held_bytes() + queued_bytes
    }

    /// `local` is filled when a GET first needs it.
    pub fn handle(&mut self, words: Words, local: &mut Option<LocalReads>) {
        if words.count() == 0 {
            return;
        }
        if let Err(failure) = Command::called_by(words).and_then(|command| self.run(command, words, local)) {
            if let Some(transaction) = &mut self.transaction {
                transaction.spoiled = true;
            }
            self.reply(Value::Error(failure));
        }
    }

    pub fn end_with(&mut self, value: Value) {
        self.reply(value);
        self.ending = true;
    }

    fn reply(&mut self, value: Value) {
        if self.backlog.is_empty() { self.output.put(&value) } else { self.backlog.push(Due::Ready(value), None) }
    }

    fn run(&mut self, command: &'static Command, words: Words, local: &mut Option<LocalReads>) -> Result<(), Failure> {
        match (command.run, &mut self.transaction) {
            (Run::Quit, _) => self.end_with(Value::OK),
            (Run::Exec, transaction) => {
                let transaction = transaction.take().ok_or_else(|| Failure::new("EXEC without MULTI"))?;
                let (outline, op) = transaction.exec(&mut self.caller)?;
                self.backlog.push(Due::Exec(outline), [op]);
            }
            (Run::Discard, transaction) => {
                transaction.take().ok_or_else(|| Failure::new("DISCARD without MULTI"))?;
                self.reply(Value::OK);
            }
            (_, Some(transaction)) => {
                let queued = transaction.queue(command, words)?;
                self.reply(queued);
            }
            (Run::Multi, None) => {
                self.transaction = Some(Transaction::default());
                self.reply(Value::OK);
            }
            (Run::Get, None) => {
                let confirm = || LocalReads::confirm(&self.caller.port.node);
                if !(self.backlog.is_empty() && local.get_or_insert_with(confirm).get(&words[1], &mut self.output)) {
                    self.backlog.push_plan(command.plan(words)?)?;
                }
            }
            (Run::Names(plan), None) => self.backlog.push_plan(plan(words)?)?,
            (Run::Job(start), None) => self.backlog.push(Due::Job(start(&self.caller, words)?), None),
            (Run::Here(answer), None) => {
                let value = answer(&mut self.caller, words)?;
                self.reply(value);
            }
            (Run::Hello, None) => {
                let greeting = handshake::hello(&mut self.caller, words)?;
                self.backlog.push(Due::Switch(self.caller.protocol), None);
                self.reply(greeting);
            }
        }
        Ok(())
    }
}
