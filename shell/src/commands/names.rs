//! Commands on one name. Each is one step, so it can also be part of a batch.

use std::time::Duration;

use namering_client::{Action, Condition, Entry, Expiry, Outcome, Step};
use namering_common::text::{JsonBytes, shown};

use super::{Session, routed_client};
use crate::{Args, Call, Command, Failure, Report};

pub(super) struct Verb {
    pub usage: &'static str,
    help: &'static str,
    writes: bool,
    /// Whether the step returns the value.
    fetches: bool,
    action: fn(&Args) -> Result<Action, Failure>,
    pub report: fn(&Args, Outcome) -> Report,
}

pub(super) static VERBS: [Verb; 7] = [
    Verb {
        usage: "lookup NAME",
        help: "Show a name's value",
        writes: false,
        fetches: true,
        action: |_| Ok(Action::Read),
        report: |_, outcome| match outcome.before {
            Some(Entry { value: Some(value), revision, .. }) => {
                let report = Report::new().line(format_args!("Value: {}", shown(&value)));
                report.field("value", JsonBytes(value)).field("revision", revision)
            }
            _ => not_found().field("value", ()),
        },
    },
    Verb {
        usage: "insert [--ttl TIME] [--if-absent] [--if-present] [--if-revision N] [--if-value OLD] NAME VALUE...",
        help: "Set a name, replacing any value\n\
               In a shell the value is the rest of the line, so options come before the name.\n\
               TIME is seconds, or has a unit: 500ms, 2m, 1h. Without --ttl the name never expires.",
        writes: true,
        fetches: false,
        action: |args| Ok(Action::Put(args.bytes("VALUE"), args.parsed("--ttl", expiry)?.unwrap_or(Expiry::Never))),
        report: |args, outcome| written(args, outcome, "inserted", &format!("Inserted {}", shown(&args.bytes("NAME")))),
    },
    Verb {
        usage: "delete NAME [--if-revision N] [--if-value OLD]",
        help: "Remove a name",
        writes: true,
        fetches: false,
        action: |_| Ok(Action::Delete),
        report: |args, outcome| written(args, outcome, "deleted", "Successful deletion"),
    },
    Verb {
        usage: "renew NAME TIME [--if-revision N] [--if-value OLD]",
        help: "Give a name a new time to live\nTIME is seconds, has a unit (500ms, 2m, 1h), or is `never`.",
        writes: true,
        fetches: false,
        action: |args| Ok(Action::Expire(args.required("TIME", expiry)?)),
        report: |args, outcome| written(args, outcome, "renewed", &format!("Renewed {}", shown(&args.bytes("NAME")))),
    },
    Verb {
        usage: "ttl NAME",
        help: "Show how long a name has left to live",
        writes: false,
        fetches: false,
        action: |_| Ok(Action::Read),
        report: |_, outcome| {
            let left_ms = outcome.before.as_ref().and_then(|entry| entry.expiry).map(|deadline| deadline.left_ms);
            let report = match left_ms.map(Duration::from_millis) {
                _ if outcome.before.is_none() => not_found(),
                Some(left) => Report::new().line(format_args!("Expires: in {}", humantime::format_duration(left))),
                None => Report::new().line("Expires: never"),
            };
            report.field("found", outcome.before.is_some()).field("ttl_ms", left_ms)
        },
    },
    Verb {
        usage: "revision NAME",
        help: "Show the revision of a name's last write",
        writes: false,
        fetches: false,
        action: |_| Ok(Action::Read),
        report: |_, outcome| match outcome.before {
            Some(entry) => Report::new().labelled("Revision", "revision", entry.revision),
            None => not_found().field("revision", ()),
        },
    },
    Verb {
        usage: "increment NAME [AMOUNT]",
        help: "Add 1, or AMOUNT, to a whole number\nAMOUNT may be negative. An absent name counts as 0.",
        writes: true,
        fetches: false,
        action: |args| Ok(Action::Increment(args.parsed("AMOUNT", str::parse)?.unwrap_or(1))),
        report: |_, outcome| {
            // A string, as `lookup` gives it: many JSON readers would round a large number.
            let sum = outcome.sum.unwrap_or_default().to_string();
            Report::new().labelled("Value", "value", sum).field("revision", outcome.written)
        },
    },
];

impl Verb {
    pub fn command<S: Session>(&'static self) -> Command<S> {
        let run = async move |session: &mut S, call: &mut Call| {
            let step = self.step(&call.args)?;
            let answer = routed_client(session).await?.run(step).await?;
            if has_stray_option(&call.args.bytes("VALUE")) {
                call.console.note("Note: what follows the name is all value. Options go before the name.");
            }
            Ok((self.report)(&call.args, answer.value).path(&answer.path))
        };
        Command { writes: self.writes, ..Command::new(self.usage, self.help, run) }
    }

    pub fn step(&self, args: &Args) -> Result<Step, Failure> {
        let (action, when) = ((self.action)(args)?, condition(args)?);
        Ok(Step { name: args.bytes("NAME"), when, action, fetch: self.fetches })
    }
}

pub(super) fn condition(args: &Args) -> Result<Condition, Failure> {
    let given = [
        args.has("--if-absent").then_some(Condition::Absent),
        args.has("--if-present").then_some(Condition::Present),
        args.parsed("--if-revision", str::parse)?.map(Condition::Revision),
        args.get("--if-value").map(Condition::Value),
    ];
    let mut given = given.into_iter().flatten();
    match (given.next(), given.next()) {
        (only, None) => Ok(only.unwrap_or(Condition::Always)),
        _ => Err(Failure::new("give at most one --if option")),
    }
}

fn expiry(text: &str) -> Result<Expiry, &'static str> {
    Ok(time_ms(text)?.map_or(Expiry::Never, Expiry::AfterMs))
}

/// `None` for `never`.
pub(super) fn time_ms(text: &str) -> Result<Option<u64>, &'static str> {
    if text.eq_ignore_ascii_case("never") {
        return Ok(None);
    }
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    let time = humantime::parse_duration(&format!("{text}{unit}")).ok();
    let ms = time.and_then(|time| u64::try_from(time.as_millis()).ok()).filter(|&ms| ms > 0);
    ms.map(Some).ok_or("a time is at least 1ms, and looks like 30 (seconds), 500ms, 2m or never")
}

fn has_stray_option(value: &[u8]) -> bool {
    value.split(u8::is_ascii_whitespace).any(|word| word == b"--ttl" || word.starts_with(b"--if-"))
}

fn not_found() -> Report {
    Report::new().line("Key not found").negative()
}

pub(super) fn condition_not_met() -> Report {
    Report::new().line("Condition not met").negative()
}

fn written(args: &Args, outcome: Outcome, field: &str, success: &str) -> Report {
    // Whoever uses a time to live or a condition needs the revision for the next write.
    let is_plain = args.0.keys().all(|&key| key == "NAME" || key == "VALUE");
    let report = match outcome.written {
        Some(revision) if is_plain => Report::new().line(success).field("revision", revision),
        Some(revision) => Report::new().line(success).labelled("Revision", "revision", revision),
        None if outcome.before.is_none() => not_found(),
        None => condition_not_met(),
    };
    report.field(field, outcome.written.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_seconds_unless_it_has_a_unit() {
        for (text, ms) in [("30", 30_000), ("1.5", 1500), ("250ms", 250), ("2m", 120_000), ("1h30m", 5_400_000)] {
            assert_eq!(expiry(text), Ok(Expiry::AfterMs(ms)));
        }
        assert_eq!(expiry("Never"), Ok(Expiry::Never));
        for text in ["0", "-5", "soon", "", "1m30", "99999999999999999999"] {
            assert!(expiry(text).is_err(), "{text}");
        }
    }
}
