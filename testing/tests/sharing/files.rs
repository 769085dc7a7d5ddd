//! Values, names, and the things that other programs do to a file.

use crate::site::{CABS, FLEET, Ring, export, import};

#[test]
fn every_value_survives_exactly_in_both_directions() {
    let ring = Ring::new();
    let schema = "create table t(id integer primary key, down, up);
        insert into t(down) values (null), (0), (1), (1.0), (-0.0), ('1'), (x'31'), (''), (x''), (9e999), (0.1), (5e-324),
          (9223372036854775807), (-9223372036854775808), (cast(x'61ff0062' as text)), ('é''); drop table t; --'),
          (randomblob(2500000))";
    let provider = ring.site("provider", schema, &export("t", "id down", "up")).started();
    let importer =
        ring.site("importer", "create table t(id, down, up)", &import("provider/t", "t", "id down", "up")).started();
    importer.holds("select count(*) from t", &["17"]);
    importer.run("update t set up = down");
    provider.holds("select count(*) from t where typeof(up) = typeof(down) and up is down", &["17"]);
    let values = |site: &crate::site::Site, column: &str| {
        let db = site.connect();
        let mut select = db.prepare(&format!("select {column} from t order by id")).unwrap();
        let values = select.query_map([], |row| Ok(format!("{:?}", row.get_ref(0)?))).unwrap();
        values.map(Result::unwrap).collect::<Vec<_>>()
    };
    assert!(values(&provider, "down") == values(&provider, "up"));
}

#[test]
fn a_value_that_the_importers_table_converts_or_fills_in_is_no_edit() {
    let ring = Ring::new();
    let schema = "create table t(id, size, name);
        with recursive n(id) as (select 1 union all select id + 1 from n limit 300)
        insert into t select id, iif(id % 2, id, '0' || id), iif(id % 3, 'text', 1.5) from n";
    let provider = ring.site("provider", schema, &export("t", "id size name", "")).started();
    let schema = "create table t(id integer primary key, size int, name text, note default 'new')";
    let mut importer = ring.site("importer", schema, &import("provider/t", "t", "id size name", "")).started();
    importer.holds("select count(*) from t where size = id and note = 'new'", &["300"]);
    provider.run("update t set size = iif(id % 5, -id, -1.0 * id)");
    importer.holds("select count(*) from t where size = -id", &["300"]);
    // A start compares every row with what the agent took it to be.
    importer.stop();
    importer.start();
    importer.has_conflicts("id", &[]);
}

#[test]
fn odd_names_are_only_names() {
    let ring = Ring::new();
    let table = r#""a ""b""; drop table x""#;
    let schema = format!(
        r#"create table {table}("select" text, rowid, "c"") --", primary key ("select", rowid)) without rowid"#
    );
    let columns = "table = 'a \"b\"; drop table x'\nread_write = ['SELECT', 'rowid', 'c\") --']";
    let provider = ring.site("it's", &schema, &format!("[[export]]\nname = 'a {{b}}'\n{columns}")).started();
    let importer =
        ring.site("\"other\"", &schema, &format!("[[import]]\nfrom = \"it's/a {{b}}\"\n{columns}")).started();
    provider.run(&format!("insert into {table} values ('a', 1, 'x'), ('b', 2, 'y')"));
    let rows = format!("select * from {table}");
    importer.holds(&rows, &["a 1 x", "b 2 y"]);
    importer.run(&format!("update {table} set rowid = 3 where rowid = 1; insert into {table} values ('c', 4, 'z')"));
    provider.holds(&rows, &["a 3 x", "b 2 y", "c 4 z"]);
}

#[test]
fn what_is_private_never_reaches_the_ring() {
    let ring = Ring::new();
    let schema = "create table cabs(driver text primary key, area); insert into cabs values ('private-1', 'north')";
    let fleet = ring.site("fleet", schema, &(export("cabs", "area", "") + "where = \"area not like 'private%'\""));
    let fleet = fleet.with_application("update cabs set area = 'private-4' where area = 'was-private'").started();
    let desk = ring.site("desk", "create table cabs(area)", &import("fleet/cabs", "cabs", "area", "")).started();
    desk.holds("select * from cabs", &["north"]);
    fleet.run("update cabs set area = 'private-2'; insert into cabs values ('private-3', 'was-private'), ('private-5', 'east')");
    desk.holds("select * from cabs", &["east"]);
    let mut stored = Vec::new();
    let mut paths = vec![ring.lab.path("namering-state"), ring.lab.path("desk.db")];
    while let Some(path) = paths.pop() {
        match path.read_dir() {
            Ok(folder) => paths.extend(folder.map(|entry| entry.unwrap().path())),
            Err(_) => stored.extend(std::fs::read(path).unwrap_or_default()),
        }
    }
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("share/fleet/cabs/feed") && !stored.contains("private"));
}

#[test]
fn writes_that_fire_no_trigger_are_found() {
    let ring = Ring::new();
    let (fleet, desk) = ring.fleet_and_desk();
    desk.run("update cabs set note = 'kept'");
    fleet.run("create unique index areas on cabs(area); update cabs set customer = 'indexed' where id = 1");
    desk.holds(CABS, &["1 north indexed", "2 south -"]);
    fleet.run("replace into cabs(id, area) values (3, 'south')");
    desk.holds(CABS, &["1 north indexed", "3 south -"]);

    fleet.run(
        "create table rebuilt(extra, customer, area, id int primary key); insert into rebuilt select 0, 'rebuilt', area, id from cabs;
         drop table cabs; alter table rebuilt rename to cabs",
    );
    desk.holds("select * from cabs", &["1 north rebuilt kept", "3 south rebuilt -"]);

    let db = fleet.connect();
    db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false).unwrap();
    db.execute("update cabs set customer = 'unseen'", []).unwrap();
    desk.holds(CABS, &["1 north unseen", "3 south unseen"]);
}

#[test]
fn a_table_without_a_key_keeps_its_duplicates_through_a_vacuum() {
    let ring = Ring::new();
    let schema = "create table t(v); insert into t values ('gone'), ('twin'), ('twin'), ('last')";
    let mut provider = ring.site("provider", schema, &export("t", "", "v")).started();
    let mut importer = ring.site("importer", "create table t(v, note)", &import("provider/t", "t", "", "v")).started();
    importer.holds("select v from t", &["gone", "twin", "twin", "last"]);
    importer.run("update t set note = v; delete from t where v = 'gone'");
    provider.holds("select v from t", &["twin", "twin", "last"]);
    for site in [&mut provider, &mut importer] {
        site.stop();
        site.connect().execute_batch("vacuum").unwrap();
        site.start();
    }
    provider.run("update t set v = 'changed' where rowid = (select min(rowid) from t)");
    importer.holds("select * from t", &["changed twin", "twin twin", "last last"]);
    importer.has_conflicts("v", &[]);
}

#[test]
fn a_locked_file_is_waited_for() {
    let ring = Ring::new();
    let (fleet, desk) = ring.fleet_and_desk();
    let browser = desk.connect();
    browser.execute_batch("begin immediate; update cabs set customer = 'unsaved' where id = 2").unwrap();
    fleet.run("update cabs set area = 'east' where id = 1");
    desk.agent().wait_for_log("is locked by another program");
    browser.execute_batch("commit").unwrap();
    [&fleet, &desk].iter().for_each(|site| site.holds(CABS, &["1 east -", "2 south unsaved"]));
}

#[test]
fn files_work_however_they_were_saved() {
    let ring = Ring::new();
    let fleet = ring.site("fleet", FLEET, &export("cabs", "id area", "customer"));
    let fleet = fleet.with_application("-- a rule\nupdate cabs set area = 'two\nlines'");
    for file in ["fleet.toml", "fleet.sql"] {
        let text = std::fs::read_to_string(ring.lab.path(file)).unwrap();
        ring.lab.write(file, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    let db = fleet.connect();
    db.pragma_update(None, "journal_mode", "wal").unwrap();
    let (_fleet, desk) = (fleet.started(), ring.desk("desk"));
    db.execute("delete from cabs where id = 2", []).unwrap();
    desk.holds(CABS, &["1 two\nlines -"]);
}

#[test]
fn bulk_changes_go_both_ways_in_a_table_whose_key_sorts_in_its_own_way() {
    let ring = Ring::new();
    let schema = "create table t(id text primary key, n) without rowid;
        with recursive n(id) as (select -2500 union all select id + 1 from n limit 5000) insert into t select id, 0 from n";
    let provider = ring.site("provider", schema, &export("t", "", "id n")).started();
    let importer =
        ring.site("importer", "create table t(id, n, note)", &import("provider/t", "t", "", "id n")).started();
    importer.holds("select count(*) from t", &["5000"]);
    importer.run("update t set n = 1, note = id");
    provider.holds("select sum(n) from t", &["5000"]);
    provider.run("update t set n = 2; delete from t where id like '%0'; insert into t values ('new', 1)");
    importer.holds("select count(*), sum(n), sum(note = id) from t", &["4501 9001 4500"]);
    importer.has_conflicts("id", &[]);
}
