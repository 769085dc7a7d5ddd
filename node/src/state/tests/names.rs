//! Expiry, revisions, conditions and atomic batches.

use namering_common::op::{Condition, Rejection};

use super::*;

fn left_ms(group: &mut Group, name: &'static str) -> Option<u64> {
    Some(group.step(Step::new(name, Action::Read)).before?.expiry?.left_ms)
}

#[test]
fn a_name_lives_to_its_deadline_and_no_longer_through_restart_and_hand_off() {
    let mut group = Group::new();
    group.step(put("{t}a", "up", Expiry::AfterMs(100)));
    group.pass(40);
    group.restart();
    assert_eq!(left_ms(&mut group, "{t}a"), Some(60));
    group.hand_off();
    group.pass(59);
    assert_eq!(left_ms(&mut group, "{t}a"), Some(1));
    group.pass(1);
    assert_eq!((group.value("{t}a"), group.machine.names()), (None, 0));
}

#[test]
fn a_taker_with_a_slow_clock_brings_no_name_back() {
    let mut group = Group::new();
    group.step(put("{t}a", "up", Expiry::AfterMs(100)));
    group.now_ms += 100;
    assert!(group.machine.readable(home(), group.now_ms).unwrap().is_none(), "the read must go through the log");
    assert_eq!(group.value("{t}a"), None);
    group.hand_off();
    group.now_ms -= 80;
    assert_eq!(group.value("{t}a"), None);
}

#[test]
fn a_sweep_proposed_before_a_renewal_spares_the_name() {
    let mut group = Group::new();
    group.step(put("{t}a", "up", Expiry::AfterMs(100)));
    let late_sweep = Command::Sweep { time_ms: group.now_ms + 100 };
    group.step(Step::new("{t}a", Action::Expire(Expiry::AfterMs(500))));
    group.machine.apply(&late_sweep).unwrap();
    assert_eq!(left_ms(&mut group, "{t}a"), Some(400));
}

#[test]
fn a_revision_grows_across_delete_expiry_restart_and_hand_off() {
    let mut group = Group::new();
    let delete = |group: &mut Group| drop(group.step(Step::new("{t}a", Action::Delete)));
    let mut revisions = Vec::new();
    for disturb in [|_: &mut Group| (), Group::restart, Group::hand_off] {
        for remove in [delete, |group: &mut Group| group.pass(10)] {
            revisions.push(group.step(put("{t}a", "v", Expiry::AfterMs(10))).written.unwrap());
            remove(&mut group);
            disturb(&mut group);
        }
    }
    assert!(revisions.is_sorted_by(|earlier, later| earlier < later), "{revisions:?}");
}

#[test]
fn a_write_happens_only_if_its_condition_holds() {
    // The first revision of a new group.
    let first = Group::new().step(put("{t}a", "old", Expiry::Never)).written.unwrap();
    for (when, if_alive, if_expired) in [
        (Condition::Always, true, true),
        (Condition::Absent, false, true),
        (Condition::Present, true, false),
        (Condition::Revision(first), true, false),
        (Condition::Revision(first + 1), false, false),
        (Condition::Value("old".into()), true, false),
        (Condition::Value("other".into()), false, false),
    ] {
        for (age_ms, writes) in [(9, if_alive), (10, if_expired)] {
            let mut group = Group::new();
            group.step(put("{t}a", "old", Expiry::AfterMs(10)));
            group.now_ms += age_ms;
            let written = group.step(put("{t}a", "new", Expiry::Never).when(when.clone())).written;
            let stored = group.value("{t}a") == Some("new".into());
            assert_eq!((written.is_some(), stored), (writes, writes), "{when:?} at {age_ms} ms");
        }
    }
}

#[test]
fn a_batch_runs_whole_or_not_at_all_and_once_if_retried() {
    let mut group = Group::new();
    let claim = || Op::Atomic {
        guards: vec![("{t}owner".into(), Condition::Absent)],
        steps: vec![put("{t}owner", "me", Expiry::Never), Step::new("{t}runs", Action::Increment(1))],
    };
    let won = group.run(claim());
    assert!(matches!(&won, Reply::Atomic(Some(results)) if results.len() == 2));
    group.hand_off();
    assert_eq!(group.retry(claim()), won);
    assert_eq!(group.run(claim()), Reply::Atomic(None));
    assert_eq!(group.value("{t}runs"), Some("1".into()));

    let spread = Op::Atomic { guards: vec![("elsewhere".into(), Condition::Absent)], steps: Vec::new() };
    assert_eq!(spread.check(home()), Err(Rejection::CrossPosition));
}

#[test]
fn a_batch_at_the_memory_limit_runs_whole_or_not_at_all() {
    for (value, left) in [("new", "new"), ("larger", "old")] {
        let mut group = Group::new();
        group.step(put("{t}a", "old", Expiry::Never));
        group.memory_full = true;
        let steps = vec![Step::new("{t}a", Action::Delete), put("{t}a", value, Expiry::Never).when(Condition::Absent)];
        let reply = group.run(Op::Atomic { guards: Vec::new(), steps });
        assert_eq!(reply == Reply::Rejected(Rejection::MemoryFull), left == "old");
        assert_eq!(group.value("{t}a"), Some(left.into()));
    }
}

#[test]
fn a_short_request_cannot_have_a_large_value_copied_many_times() {
    let mut group = Group::new();
    group.step(put("{t}a", vec![0; 1 << 20], Expiry::Never));
    let renewal = Step::new("{t}a", Action::Expire(Expiry::AfterMs(100)));
    let mut renew = |times| group.run(Op::Atomic { guards: Vec::new(), steps: vec![renewal.clone(); times] });
    assert!(matches!(renew(5), Reply::Atomic(Some(_))));
    assert_eq!(renew(6), Reply::Rejected(Rejection::BatchTooLarge));

    // The client sends again whatever is left unanswered.
    let ticket = Some(Ticket { client: 2, sequence: 0, deadline_ms: group.now_ms });
    let batches = vec![Batch { position: home(), ticket, ops: vec![Op::Step(renewal); 100] }];
    let applied = group
        .machine
        .apply(&Command::Run { time_ms: group.now_ms, memory_full: false, batches: Packed::of(&batches) })
        .unwrap();
    assert!(matches!(applied, Applied::Ran(results) if results[0].as_ref().unwrap().len() == 1));
}
