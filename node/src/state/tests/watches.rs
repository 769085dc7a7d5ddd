//! What a position keeps for watchers.

use namering_common::limits::{LEASE_MS, MAX_WATCHED_PREFIXES};
use namering_common::op::{Rejection, Revision};
use namering_common::watch::ChangeKind::{self, *};

use super::*;

fn watch(group: &mut Group, prefix: &'static str) -> Revision {
    let Reply::Changes { through, .. } = group.run(Op::Watch { prefix: prefix.into() }) else { panic!("no lease") };
    through
}

/// `None` if some were missed.
fn kinds(group: &mut Group, prefix: &'static str, after: Revision) -> Option<Vec<ChangeKind>> {
    let Reply::Changes { changes, .. } = group.run(Op::Changes { prefix: prefix.into(), after }) else { return None };
    Some(changes.iter().map(|change| change.kind).collect())
}

#[test]
fn every_kind_of_change_is_kept_through_restart_and_hand_off() {
    let mut group = Group::new();
    let start = watch(&mut group, "{t}a");
    group.step(put("{t}a", "1", Expiry::Never));
    group.step(put("{t}b", "unwatched", Expiry::Never));
    group.step(Step::new("{t}a", Action::Increment(1)));
    group.restart();
    group.step(Step::new("{t}a", Action::Expire(Expiry::AfterMs(5))));
    group.hand_off();
    // The name comes back before any sweep has removed it.
    group.now_ms += 5;
    group.step(put("{t}a", "1", Expiry::AfterMs(5)));
    group.pass(5);
    group.step(put("{t}a", "1", Expiry::Never));
    group.step(Step::new("{t}a", Action::Delete));
    let all = [Created, Updated, Renewed, Expired, Created, Expired, Created, Deleted];
    assert_eq!(kinds(&mut group, "{t}a", start).unwrap(), all);
}

#[test]
fn a_lapsed_lease_leaves_nothing_behind_and_is_reported() {
    let mut group = Group::new();
    let start = watch(&mut group, "{t}");
    group.step(put("{t}a", "1", Expiry::AfterMs(1)));
    group.pass(1);
    group.pass(LEASE_MS);
    assert_eq!(group.machine.bytes(), 0);
    group.machine.news.clear();
    group.step(put("{t}a", "unseen", Expiry::Never));
    assert!(group.machine.news.is_empty());
    watch(&mut group, "{t}");
    assert_eq!(kinds(&mut group, "{t}", start), None);
}

#[test]
fn a_flood_under_one_prefix_costs_a_quiet_one_nothing() {
    let mut group = Group::new();
    let [quiet, loud] = ["{t}quiet", "{t}loud"].map(|prefix| watch(&mut group, prefix));
    for _ in 0..8 {
        group.step(put("{t}loud", vec![0; 1 << 20], Expiry::Never));
    }
    assert_eq!(kinds(&mut group, "{t}loud", loud), None);
    assert_eq!(kinds(&mut group, "{t}quiet", quiet), Some(Vec::new()));
}

#[test]
fn the_changes_of_a_group_stay_under_their_cap() {
    let mut group = Group::new();
    let value = Bytes::from(vec![0; 1 << 20]);
    for position in Position::all().take(50) {
        group.run_at(position, Op::Watch { prefix: Bytes::new() });
        for action in
            [Action::Put(value.clone(), Expiry::Never), Action::Put(value.clone(), Expiry::Never), Action::Delete]
        {
            group.run_at(position, Op::Step(Step::new(position.to_string(), action)));
        }
    }
    assert!((16 << 20..64 << 20).contains(&group.machine.bytes()), "{}", group.machine.bytes());
}

#[test]
fn one_prefix_too_many_is_refused() {
    let mut group = Group::new();
    let mut watch = |number: usize| group.run(Op::Watch { prefix: number.to_string().into() });
    assert!((0..MAX_WATCHED_PREFIXES).chain([0]).all(|number| matches!(watch(number), Reply::Changes { .. })));
    assert_eq!(watch(MAX_WATCHED_PREFIXES), Reply::Rejected(Rejection::TooManyWatches));
}

#[test]
fn a_name_that_never_lived_is_not_said_to_expire() {
    let mut group = Group::new();
    let start = watch(&mut group, "{t}");
    for expiry in [Expiry::AtMs(1), Expiry::Never, Expiry::AtMs(1)] {
        group.step(put("{t}a", "1", expiry));
    }
    assert_eq!(kinds(&mut group, "{t}", start).unwrap(), [Created, Expired]);
}
