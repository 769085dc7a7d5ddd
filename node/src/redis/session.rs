//! What a connection does with each command, given what it was told before.

use std::task::{Context, Poll, ready};

use super::backlog::{Backlog, Due};
use super::channels::{self, Channels};
use super::commands::{Command, Run};
use super::handshake::{self, Caller};
use super::local::Gets;
use super::names;
use super::request::Words;
use super::shape::Shape;
use super::transaction::Transaction;
use super::value::{Failure, Output, Protocol, Value, is};

/// Past this, commands wait. It is large because some clients send a whole pipeline before they read.
const MAX_UNREAD_BYTES: usize = 32 << 20;

pub struct Session {
    pub caller: Caller,
    pub backlog: Backlog,
    pub output: Output,
    /// No more commands are taken. The connection ends once its replies are sent.
    pub ending: bool,
    transaction: Option<Transaction>,
    channels: Channels,
    gets: Gets,
}

impl Session {
    pub fn new(caller: Caller) -> Session {
        let (backlog, output, channels, gets) = Default::default();
        Session { caller, backlog, output, ending: false, transaction: None, channels, gets }
    }

    pub fn held_bytes(&self) -> usize {
        let queued_bytes = self.transaction.as_ref().map_or(0, |transaction| transaction.held_bytes);
        self.output.bytes.len() + self.backlog.held_bytes() + self.channels.held_bytes() + queued_bytes
    }

    pub fn takes_commands(&self) -> bool {
        !self.ending
            && self.backlog.has_room()
            && !self.channels.is_changing()
            && self.output.bytes.len() < MAX_UNREAD_BYTES
    }

    /// Writes the replies that have become known. Ready once none is owed.
    pub fn poll_replies(&mut self, context: &mut Context<'_>) -> Poll<()> {
        ready!(self.backlog.poll_replies(context, &mut self.output));
        self.channels.poll_changes(context, &self.caller.port, &mut self.output)
    }

    /// Writes one delivery of messages, if there is one.
    pub fn poll_messages(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.ending {
            return Poll::Pending;
        }
        let failure = match ready!(self.channels.poll_delivery(context, &mut self.output)) {
            Ok(()) if self.output.bytes.len() < MAX_UNREAD_BYTES => return Poll::Ready(()),
            Ok(()) => Failure::new("the subscriptions have ended, because 32 MiB of messages were waiting unread"),
            Err(failure) => failure,
        };
        self.channels = Channels::default();
        self.end_with(Value::Error(failure));
        Poll::Ready(())
    }

    /// After the last command of a turn, call [`Session::answer_gets`].
    pub fn handle(&mut self, words: Words) {
        if words.count() == 0 {
            return;
        }
        let command = Command::called_by(words);
        let is_plain = self.backlog.is_empty() && self.transaction.is_none() && !self.channels.is_subscribed();
        let gathered = is_plain && matches!(command, Ok(Command { run: Run::Get, .. })) && self.gets.add(&words[1]);
        if !gathered || self.gets.is_full() {
            self.answer_gets();
        }
        if !gathered && let Err(mut failure) = command.and_then(|command| self.run(command, words)) {
            // Even a malformed EXEC ends the transaction, for its sender takes what follows to be outside it.
            if is(&words[0], "exec") && self.transaction.take().is_some() {
                let cause = "Transaction discarded because of: wrong number of arguments for 'exec' command";
                failure = Failure::coded("EXECABORT", cause);
            } else if let Some(transaction) = &mut self.transaction {
                transaction.spoiled = true;
            }
            self.reply(Value::Error(failure));
        }
    }

    pub fn answer_gets(&mut self) {
        let ask_ring = |name: &[u8]| self.backlog.push_step(names::get(name), Shape::Value);
        self.gets.answer(&self.caller.port.node, &mut self.output, ask_ring);
    }

    pub fn end_with(&mut self, value: Value) {
        self.answer_gets();
        self.reply(value);
        self.ending = true;
    }

    fn reply(&mut self, value: Value) {
        if self.backlog.is_empty() { self.output.put(&value) } else { self.backlog.push(Due::Ready(value), None) }
    }

    fn run(&mut self, command: &'static Command, words: Words) -> Result<(), Failure> {
        match (command.run, &mut self.transaction) {
            (Run::Quit, _) => self.end_with(Value::OK),
            (Run::Subscribe, None) => self.channels.subscribe(words)?,
            (Run::Unsubscribe, None) => self.channels.unsubscribe(words)?,
            // In RESP2 a reply could be taken for a message.
            _ if self.channels.is_subscribed() && self.caller.protocol == Protocol::Resp2 => {
                if command.name != "ping" {
                    return Err(Failure::new(
                        "only SUBSCRIBE, UNSUBSCRIBE, PING and QUIT are allowed while subscribed",
                    ));
                } else if words.count() > 2 {
                    return Err(Failure::arity("ping"));
                }
                let text = words.starting_at(1).next().unwrap_or_default();
                self.reply(Value::Array(vec![Value::bulk("pong"), Value::bulk(text)]));
            }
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
            (Run::Get | Run::Names(_), None) => self.backlog.push_plan(command.plan(words)?)?,
            (Run::Publish, None) => self.backlog.push(Due::Publish, [channels::publish(words)]),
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
