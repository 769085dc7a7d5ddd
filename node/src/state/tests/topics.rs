//! Topics: order, retention and memory.

use namering_common::limits::LEASE_MS;
use namering_common::op::Rejection;
use namering_common::run::MESSAGE_OVERHEAD_BYTES;
use namering_common::topic::{Retention, Sequence, Start, TopicId, TopicOp, TopicRejection, TopicReply};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn on_topic(op: TopicOp) -> Op {
    Op::Topic("{t}".into(), op)
}

fn publish(body: impl Into<Bytes>) -> Op {
    on_topic(TopicOp::Publish { messages: vec![body.into()], bookmark: None, channel: true })
}

fn locate(group: &mut Group, start: Start) -> (TopicId, Sequence) {
    let Reply::Topic(TopicReply::Located { id, from, .. }) = group.run(on_topic(TopicOp::Locate(start))) else {
        panic!("no topic")
    };
    (id, from)
}

/// The first sequence number, and every time and body from there on.
fn read_all(group: &mut Group, start: Start) -> (Sequence, Vec<(u64, Bytes)>) {
    let ((id, first), mut messages) = (locate(group, start), Vec::new());
    loop {
        let read = TopicOp::Read { id, subscriber: None, from: first + messages.len() as u64 };
        let Reply::Topic(TopicReply::Messages { runs, .. }) = over_the_wire(&group.run(on_topic(read))) else {
            panic!("no messages")
        };
        if runs.is_empty() {
            return (first, messages);
        }
        messages.extend(runs.iter().flat_map(|run| run.messages()));
    }
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_topic_keeps_just_the_newest_messages_that_fit_its_limits(
        max_bytes in 1..900_000usize,
        max_age_ms in 1..200u64,
        steps in prop::collection::vec((prop_oneof![0..50usize, 2000..5000usize, 15_000..70_000usize], 0..3u64, 0..40u8), 1..120),
    ) {
        let mut group = Group::new();
        group.run(on_topic(TopicOp::Create(Retention::Persistent { max_bytes: max_bytes as u64, max_age_ms: Some(max_age_ms) })));
        let (mut first, mut model) = (1, Vec::new());
        for (size, pause_ms, chance) in steps {
            let body = Bytes::from(vec![chance; size]);
            let published = group.run(publish(body.clone()));
            match chance {
                0 => group.restart(),
                1 => group.hand_off(),
                _ => {}
            }
            prop_assert_eq!(group.retry(publish(body.clone())), published);
            model.push((group.now_ms, body));
            group.pass(pause_ms);
            let bytes = |model: &[(u64, Bytes)]| model.iter().map(|(_, body)| body.len() + MESSAGE_OVERHEAD_BYTES).sum::<usize>();
            while model.first().is_some_and(|(time_ms, _)| time_ms + max_age_ms <= group.now_ms) || (model.len() > 1 && bytes(&model) > max_bytes) {
                model.remove(0);
                first += 1;
            }
        }
        prop_assert!(read_all(&mut group, Start::Beginning) == (first, model.clone()));
        for time_ms in group.now_ms - 50..group.now_ms + 2 {
            let earlier = model.partition_point(|&(published_ms, _)| published_ms < time_ms);
            prop_assert_eq!(locate(&mut group, Start::TimeMs(time_ms)).1, first + earlier as u64);
        }
    }
}

#[test]
fn messages_count_as_memory_until_their_topic_is_removed() {
    let mut group = Group::new();
    group.run(on_topic(TopicOp::Create(Retention::default())));
    group.run(publish(vec![0; 100_000]));
    assert!(group.machine.bytes() > 100_000);
    group.memory_full = true;
    assert_eq!(group.run(publish("more")), Reply::Rejected(Rejection::MemoryFull));
    group.run(on_topic(TopicOp::Remove));
    group.pass(1);
    assert_eq!(group.machine.bytes(), 0);
}

#[test]
fn a_channel_ends_when_its_last_listener_falls_silent() {
    let mut group = Group::new();
    group.run(on_topic(TopicOp::Listen { listener: 7, subscriber: None, start: Start::Now, channel: true }));
    group.pass(LEASE_MS - 1);
    group.run(on_topic(TopicOp::Renew { listener: 7 }));
    group.hand_off();
    group.pass(LEASE_MS - 1);
    assert!(matches!(group.run(publish("x")), Reply::Topic(TopicReply::Published(to)) if to.listeners == 1));
    group.pass(1);
    assert_eq!(group.machine.bytes(), 0);
}

#[test]
fn readers_are_stopped_when_a_rebuilt_copy_may_reuse_sequence_numbers() {
    let mut group = Group::new();
    group.run(on_topic(TopicOp::Create(Retention::default())));
    let (id, from) = locate(&mut group, Start::Now);
    group.machine.slot_mut(home()).shelf.skip_revisions();
    let reply = group.run(on_topic(TopicOp::Read { id, subscriber: None, from }));
    assert_eq!(reply, Reply::Rejected(TopicRejection::Replaced.into()));
}
