//! Commands on names, as the steps that carry them out.

use bytes::Bytes;
use namering_client::{Action, Condition, Expiry, Step};
use namering_common::op::Op;
use namering_common::position::Position;
use smallvec::{SmallVec, smallvec};

use super::request::Words;
use super::shape::Shape;
use super::value::{Failure, integer, is};

pub const SECOND_MS: i64 = 1000;
/// Leaves room to add the time of day, for the next hundred years.
const LONGEST_LIFE_MS: i64 = i64::MAX - (5 << 40);

pub struct Plan {
    pub steps: SmallVec<[Step; 1]>,
    pub shape: Shape,
}

pub type Planned = Result<Plan, Failure>;

/// The operation that runs `steps` together. The client refuses it if they do not share a position.
pub fn atomic(steps: Vec<Step>) -> (Position, Op) {
    let position = steps.first().map_or(Position::BOOTSTRAP, |step| Position::of(&step.name));
    (position, Op::Atomic { guards: Vec::new(), steps })
}

/// The same action on every argument.
pub fn each(words: Words, action: Action, shape: Shape) -> Planned {
    let step = |name| Step { fetch: shape.fetches(), ..Step::new(Bytes::copy_from_slice(name), action.clone()) };
    Ok(Plan { steps: words.starting_at(1).map(step).collect(), shape })
}

pub fn get(name: &[u8]) -> Step {
    Step::new(Bytes::copy_from_slice(name), Action::Read).fetching()
}

fn one(step: Step, shape: Shape) -> Planned {
    Ok(Plan { steps: smallvec![Step { fetch: shape.fetches(), ..step }], shape })
}

fn put(name: &[u8], value: &[u8], expiry: Expiry) -> Step {
    // One allocation for both, since they are dropped together.
    let mut both = Bytes::from([name, value].concat());
    Step::new(both.split_to(name.len()), Action::Put(both, expiry))
}

fn bad_time(words: Words) -> Failure {
    let command = String::from_utf8_lossy(&words[0]).to_lowercase();
    Failure::new(format_args!("invalid expire time in '{command}' command"))
}

fn milliseconds(words: Words, amount: &[u8], unit_ms: i64, most_ms: i64) -> Result<i64, Failure> {
    integer(amount)?.checked_mul(unit_ms).filter(|&ms| ms <= most_ms).ok_or_else(|| bad_time(words))
}

/// What EX, PX, EXAT or PXAT says.
fn expiry(words: Words, option: &[u8], amount: &[u8]) -> Result<Expiry, Failure> {
    let unit_ms = if option[0].eq_ignore_ascii_case(&b'e') { SECOND_MS } else { 1 };
    let (most_ms, form): (_, fn(u64) -> Expiry) =
        if option.len() == 2 { (LONGEST_LIFE_MS, Expiry::AfterMs) } else { (i64::MAX, Expiry::AtMs) };
    match milliseconds(words, amount, unit_ms, most_ms)? {
        ms @ 1.. => Ok(form(ms as u64)),
        _ => Err(bad_time(words)),
    }
}

pub fn set(words: Words) -> Planned {
    let (mut when, mut shape, mut timing) = (Condition::Always, Shape::Stored, None);
    let mut options = words.starting_at(3);
    while let Some(option) = options.next() {
        let mut argument = || options.next().ok_or_else(Failure::syntax);
        // An option may be repeated, but not contradicted.
        let may_time = timing.is_none_or(|(earlier, _)| option.eq_ignore_ascii_case(earlier));
        match &when {
            Condition::Always | Condition::Absent if is(option, "nx") => when = Condition::Absent,
            Condition::Always | Condition::Present if is(option, "xx") => when = Condition::Present,
            Condition::Always if is(option, "ifeq") => when = Condition::Value(Bytes::copy_from_slice(argument()?)),
            _ if is(option, "get") => shape = Shape::Value,
            _ if may_time && is(option, "keepttl") => timing = Some((option, None)),
            _ if may_time && ["ex", "px", "exat", "pxat"].iter().any(|keyword| is(option, keyword)) => {
                timing = Some((option, Some(argument()?)));
            }
            _ => return Err(Failure::syntax()),
        }
    }
    let expiry = match timing {
        None => Expiry::Never,
        Some((_, None)) => Expiry::Keep,
        Some((option, Some(amount))) => expiry(words, option, amount)?,
    };
    one(put(&words[1], &words[2], expiry).when(when), shape)
}

pub fn setnx(words: Words) -> Planned {
    one(put(&words[1], &words[2], Expiry::Never).when(Condition::Absent), Shape::Written)
}

/// SETEX and PSETEX.
pub fn set_for(words: Words, unit: &[u8]) -> Planned {
    one(put(&words[1], &words[3], expiry(words, unit, &words[2])?), Shape::Stored)
}

pub fn mset(words: Words) -> Planned {
    if words.count().is_multiple_of(2) {
        return Err(Failure::arity("mset"));
    }
    let steps = (1..words.count()).step_by(2).map(|index| put(&words[index], &words[index + 1], Expiry::Never));
    Ok(Plan { steps: steps.collect(), shape: Shape::Stored })
}

pub fn add(words: Words, amount: i64) -> Planned {
    one(Step::new(Bytes::copy_from_slice(&words[1]), Action::Increment(amount)), Shape::Sum)
}

pub fn decrby(words: Words) -> Planned {
    add(words, integer(&words[2])?.checked_neg().ok_or_else(|| Failure::new("decrement would overflow"))?)
}

pub fn expire(words: Words, unit_ms: i64) -> Planned {
    if words.count() > 3 {
        return Err(Failure::new("the options NX, XX, GT and LT of an expiry are not supported"));
    }
    let action = match milliseconds(words, &words[2], unit_ms, LONGEST_LIFE_MS)? {
        ms @ 1.. => Action::Expire(Expiry::AfterMs(ms as u64)),
        _ => Action::Delete,
    };
    one(Step::new(Bytes::copy_from_slice(&words[1]), action), Shape::Written)
}
