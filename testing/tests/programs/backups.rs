//! `backup` and `bnserver --restore`.

use namering_testing::Lab;

#[test]
fn a_restored_ring_has_the_names_revisions_topics_and_subscribers_of_the_backup() {
    let lab = Lab::default();
    let [mut bootstrap, second, third] = lab.ring([0, 300, 600]);
    let kept_revision = bootstrap.ok("insert --ttl 1h 400 Okra")["revision"].clone();
    // This position takes several parts.
    let large = "v".repeat(400_000);
    for number in 0..4 {
        bootstrap.ok(&format!("insert {{big}}{number} {large}"));
    }
    bootstrap.ok("create_topic news");
    bootstrap.ok("subscribe news reader");
    bootstrap.ok("publish news first");
    drop(bootstrap);
    let mut client = lab.client();
    assert_eq!(client.ok("publish news second")["sequence"], 2);
    let subscribers = client.ok("list_subscribers")["subscribers"].clone();
    assert_eq!(client.ok("backup ring.backup")["names"], 5);
    let lost_revision = client.ok("insert 400 later")["revision"].as_u64().unwrap();
    drop((second, third));

    let mut restored = lab.member(0, &["--fresh", "--restore", "ring.backup"]);
    let entry = restored.ok("lookup 400");
    assert_eq!((&entry["value"], &entry["revision"]), (&"Okra".into(), &kept_revision));
    let entry = restored.ok("ttl 400");
    assert!(entry["ttl_ms"].as_u64().is_some_and(|left_ms| left_ms <= 3_600_000), "{entry}");
    assert!((0..4).all(|number| restored.ok(&format!("lookup {{big}}{number}"))["value"] == *large));
    assert_eq!(restored.ok("replay news")["messages"][1]["message"], "second");
    assert_eq!(subscribers[0]["name"], "reader");
    assert_eq!(restored.ok("list_subscribers")["subscribers"][0]["lag"], subscribers[0]["lag"]);
    assert_eq!(restored.ok("publish news third")["sequence"], 3);
    assert!(restored.ok("insert 400 again")["revision"].as_u64().unwrap() > lost_revision);
}

#[test]
fn a_faulty_backup_is_refused_and_the_old_ring_stays() {
    let lab = Lab::default();
    let mut bootstrap = lab.member(0, &[]);
    bootstrap.ok("insert 400 Okra");
    bootstrap.refuses("backup namering-state", "not a plain file");
    bootstrap.ok("backup good");
    drop(bootstrap);
    let good = std::fs::read(lab.path("good")).unwrap();
    let changed = |index: usize| [&good[..index], &[good[index] ^ 2], &good[index + 1..]].concat();
    for (bytes, cause) in [
        (b"400=Okra\n".to_vec(), "not a file that `backup` wrote"),
        (changed(16), "has format"),
        (changed(good.len() - 1), "is damaged"),
        (good[..good.len() - 1].to_vec(), "cut short"),
        (good[..20].to_vec(), "cut short"),
    ] {
        lab.write("bad", bytes);
        lab.server(0, &["--fresh", "--restore", "bad"]).wait().assert_failed(cause);
    }
    assert_eq!(lab.member(0, &[]).ok("lookup 400")["value"], "Okra");
}
