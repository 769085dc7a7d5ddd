//! Random edits, stops and kills at three sites.
//!
//! `jobs` goes down a chain from a to b to c, and has no key at b. `notes` is a mesh in which each site owns the rows
//! that it inserts. Every value written is unique, so that each can be traced.

use std::collections::BTreeMap;

use namering_testing::wait_until;

use crate::site::{Ring, Site, export, import};

const STEPS: usize = 150;
const NAMES: [&str; 3] = ["a", "b", "c"];

fn sites(ring: &Ring) -> [Site<'_>; 3] {
    NAMES.map(|name| {
        let (offer, take) = (export("jobs", "", "id text"), |from| import(from, "jobs", "", "id text"));
        let (jobs, key) = match name {
            "a" => (offer, "integer primary key"),
            "b" => (take("a/jobs") + &offer, ""),
            _ => (take("b/jobs"), "unique"),
        };
        let others = NAMES.iter().filter(|&&other| other != name);
        let notes: String = others.map(|other| import(&format!("{other}/notes"), "notes", "id", "text")).collect();
        let schema = format!(
            "create table jobs(id {key}, text); create table notes(id primary key, text) without rowid;
             create table history(text);
             create trigger inserted after insert on jobs begin insert into history values (new.text); end;
             create trigger updated after update on jobs begin insert into history values (new.text); end"
        );
        ring.site(name, &schema, &(jobs + &notes + &export("notes", "id", "text"))).started()
    })
}

fn converges(seed: u64) {
    let (ring, mut random) = (Ring::new(), fastrand::Rng::with_seed(seed));
    if seed % 2 == 1 {
        ["a/jobs", "b/jobs", "a/notes", "b/notes", "c/notes"]
            .iter()
            .for_each(|share| ring.shorten_retention(share, "2KiB"));
    }
    let mut sites = sites(&ring);
    // By site and job, the last text that a user wrote there.
    let mut written = BTreeMap::new();
    for step in 0..STEPS {
        let site = &mut sites[random.usize(..3)];
        let (table, text) = (if random.bool() { "jobs" } else { "notes" }, format!("{seed}-{step}"));
        let any_row = format!("id = (select id from {table} order by (id * {}) % 101 limit 1)", random.u8(1..100));
        let edit = match random.u8(..20) {
            roll @ 0..3 => {
                match roll {
                    _ if !site.is_running() => site.launch(&[]),
                    0 => site.stop(),
                    _ => site.kill(),
                }
                continue;
            }
            3..9 => format!("insert into {table} values ({step}, '{text}')"),
            9..18 => format!("update {table} set text = '{text}' where {any_row}"),
            _ => format!("delete from {table} where {any_row}"),
        };
        for id in site.rows(&format!("{edit} returning id")).into_iter().filter(|_| table == "jobs") {
            written.insert((site.name, id), (!edit.starts_with("delete")).then(|| text.clone()));
        }
        // Half of the edits are taken up before the next step, and the others race with it.
        if site.is_running() && random.bool() {
            site.has_captured(table);
        }
    }
    sites.iter_mut().filter(|site| !site.is_running()).for_each(Site::start);

    let everything = "select 'job', * from jobs union all select 'note', * from notes";
    wait_until(&format!("the sites to converge with seed {seed}"), || {
        ring.wait_until_quiet();
        sites.iter().all(|site| site.waiting_edits() == 0 && site.rows(everything) == sites[0].rows(everything))
    });
    assert!(sites[0].rows(everything).len() > 5, "seed {seed}");
    let mut traced = sites[0].rows("select text from history");
    traced.extend(sites.iter().flat_map(|site| site.rows("select row ->> 'text' from namering_conflicts")));
    for ((site, id), text) in written {
        assert!(
            text.as_ref().is_none_or(|text| traced.contains(text)),
            "seed {seed}: {text:?} of job {id} at {site} vanished"
        );
    }
}

#[test]
fn three_sites_converge_and_no_edit_vanishes() {
    match std::env::var("NAMERING_SEED") {
        Ok(seed) => converges(seed.parse().expect("the seed is a number")),
        Err(_) => (0..2).for_each(converges),
    }
}
