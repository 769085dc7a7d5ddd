//! The figures of docs/sharing.md. It asserts only that the rows arrive.

use std::thread::sleep;
use std::time::{Duration, Instant};

use namering_testing::{Lab, PATIENCE, wait_until};
use rusqlite::Connection;

use crate::site::{Ring, Site, export, import};

const SCHEMA: &str = "create table cabs(id integer primary key, area text, fare real, customer text, driver text)";
const POLL: Duration = Duration::from_millis(1);
const IDLE: Duration = Duration::from_secs(20);
const EDITS: usize = 51;

/// SQLite's own wait for a lock grows in steps that would show in the figures.
fn connect(site: &Site) -> Connection {
    let mut db = site.connect();
    let wait = |tries| {
        sleep(POLL);
        POLL * (tries as u32) < PATIENCE
    };
    db.busy_handler(Some(wait)).unwrap();
    db
}

/// The time until the row `id` has `customer`.
fn until_shown(db: &Connection, id: usize, customer: &str) -> Duration {
    let began = Instant::now();
    let mut select = db.prepare("select 1 from cabs where id = ? and customer = ?").unwrap();
    while !select.exists((id as i64, customer)).unwrap() {
        assert!(began.elapsed() < PATIENCE, "the edit never arrived");
        sleep(POLL);
    }
    began.elapsed()
}

fn time_edits(label: &str, from: &Connection, to: &Connection, rows: usize) {
    let edit = |n| {
        sleep(Duration::from_millis(100));
        let (id, customer) = (1 + n * (rows / EDITS), format!("{label} {n}"));
        from.execute("update cabs set customer = ? where id = ?", (&customer, id as i64)).unwrap();
        until_shown(to, id, &customer)
    };
    let mut times: Vec<_> = (0..EDITS).map(edit).collect();
    times.sort();
    println!("  one row, {label}: median {:.1?}, slowest {:.1?}", times[EDITS / 2], times[EDITS - 1]);
}

fn measure(rows: usize) {
    let lab = Lab::default();
    let _servers = lab.ring([0, 300, 600]);
    let ring = Ring { server: None, lab };
    let fill = format!(
        "with recursive n(id) as (select 1 union all select id + 1 from n limit {rows})
         insert into cabs select id, 'area ' || id % 100, id / 8.0, 'nobody', 'driver ' || id from n"
    );
    let mut fleet = ring.site("fleet", &format!("{SCHEMA}; {fill}"), &export("cabs", "id area fare", "customer"));
    let mut desk = ring.site("desk", SCHEMA, &import("fleet/cabs", "cabs", "id area fare", "customer"));
    let (at_fleet, at_desk) = (connect(&fleet), connect(&desk));
    fleet.launch(&[]);
    desk.launch(&[]);
    // Rows travel in order, so the last one shows that all have come.
    let report = |label: &str, at: &Connection, customer: &str| {
        let busy = || fleet.agent().cpu_time() + desk.agent().cpu_time();
        let (before, time) = (busy(), until_shown(at, rows, customer));
        let rate = rows as f64 / time.as_secs_f64();
        println!("  {label}: {time:.2?}, {rate:.0} rows/s; the agents ran for {:?}", busy() - before);
        let count = at.query_row("select count(*) from cabs where customer = ?", [customer], |row| row.get(0));
        assert_eq!(count, Ok(rows as i64));
    };
    println!("{rows} rows");
    report("first sync", &at_desk, "nobody");
    time_edits("to the importer", &at_fleet, &at_desk, rows);
    time_edits("to the provider", &at_desk, &at_fleet, rows);
    ring.wait_until_quiet();
    at_fleet.execute("update cabs set customer = 'down'", []).unwrap();
    report("every row, to the importer", &at_desk, "down");
    at_desk.execute("update cabs set customer = 'up'", []).unwrap();
    report("every row, to the provider", &at_fleet, "up");
    wait_until("the verdicts", || desk.waiting_edits() == 0);
    ring.wait_until_quiet();
    if rows == 10_000 {
        let before = desk.agent().cpu_time() + fleet.agent().cpu_time();
        sleep(IDLE);
        println!("  both agents, idle for {IDLE:?}: {:?}", desk.agent().cpu_time() + fleet.agent().cpu_time() - before);
    }
}

#[test]
#[ignore = "a benchmark"]
fn ten_thousand_rows() {
    measure(10_000);
}

#[test]
#[ignore = "a benchmark"]
fn hundred_thousand_rows() {
    measure(100_000);
}

#[test]
#[ignore = "a benchmark"]
fn million_rows() {
    measure(1_000_000);
}
