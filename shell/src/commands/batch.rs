//! Several steps on one position, with nothing in between.

use bytes::Bytes;
use namering_client::{Condition, Step};

use super::names::{VERBS, Verb, condition, condition_not_met};
use super::{Session, routed_client};
use crate::syntax::{Syntax, mention};
use crate::words::{Words, split_steps};
use crate::{Args, Call, Command, Failure, Report};

const REQUIRE: &str = "require NAME [--if-absent] [--if-present] [--if-revision N] [--if-value OLD]";

pub(super) fn command<S: Session>() -> Command<S> {
    let help = "Run steps on one position atomically\n\
                A step is any command on one name, or `require NAME [--if-...]`; `;` separates steps.\n\
                If any condition fails, no step runs. A common {tag} puts names at one position:\n  \
                batch insert --if-absent {job}owner me; increment {job}runs";
    Command::new("batch STEPS...", help, run).writing()
}

#[derive(Default)]
struct Batch {
    guards: Vec<(Bytes, Condition)>,
    steps: Vec<Step>,
    /// How each step was typed.
    sources: Vec<(&'static Verb, Args)>,
}

impl Batch {
    fn add(&mut self, text: &[u8]) -> Result<(), Failure> {
        let mut words = Words::new(text);
        let word = words.word()?.unwrap_or_default();
        let require = Syntax::new(REQUIRE);
        if require.is_called(&word) {
            let args = require.parse(words)?;
            let when = Some(condition(&args)?).filter(|when| *when != Condition::Always);
            self.guards.push((args.bytes("NAME"), when.unwrap_or(Condition::Present)));
            return Ok(());
        }
        let verb = VERBS.iter().find(|verb| Syntax::new(verb.usage).is_called(&word));
        let verb = verb.ok_or_else(|| Failure::new(format!("{} is not a command on one name", mention(&word))))?;
        let args = Syntax::new(verb.usage).parse(words)?;
        let mut step = verb.step(&args)?;
        match std::mem::replace(&mut step.when, Condition::Always) {
            Condition::Always => {}
            when => self.guards.push((step.name.clone(), when)),
        }
        self.steps.push(step);
        self.sources.push((verb, args));
        Ok(())
    }
}

async fn run(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let mut batch = Batch::default();
    for (text, number) in split_steps(&call.args.bytes("STEPS")).into_iter().zip(1..) {
        batch.add(text).map_err(|failure| Failure::new(format!("step {number}: {}", failure.message)))?;
    }
    if batch.steps.is_empty() {
        return Err(Failure::new("the batch has nothing to run"));
    }
    let answer = routed_client(session).await?.atomically(batch.guards, batch.steps).await?;
    let Some(outcomes) = answer.value else {
        return Ok(condition_not_met().field("committed", false).path(&answer.path));
    };
    let (mut report, mut results) = (Report::new().line("Successful batch").field("committed", true), Vec::new());
    for ((verb, args), outcome) in batch.sources.iter().zip(outcomes) {
        let result = match outcome {
            Ok(outcome) => (verb.report)(args, outcome),
            Err(rejection) => {
                report = report.negative();
                Report::new().labelled("Step failed", "error", rejection.to_string())
            }
        };
        report = report.line(format_args!("  {}", result.lines.join(", ")));
        results.push(result.fields);
    }
    Ok(report.field("results", results).path(&answer.path))
}
