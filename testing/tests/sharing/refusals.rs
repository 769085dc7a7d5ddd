//! What stops an agent, and that nothing is lost by it.

use crate::site::{CABS, FLEET, Ring, export, import};

#[test]
fn an_import_is_refused_with_the_reason() {
    let ring = Ring::new();
    let mut desk =
        ring.site("desk", "create table t(id, area, driver)", &import("fleet/cabs", "t", "id", "area")).started();
    let _fleet = ring.site("fleet", FLEET, &export("cabs", "id area", "customer")).started();
    desk.fails("the import from fleet/cabs is refused: the column \"area\" is read-only");
    desk.configure(&import("fleet/cabs", "t", "id driver", ""));
    desk.fails("the export has no column \"driver\"; it has \"id\", \"area\", \"customer\"");
    desk.configure(&import("fleet/vans", "t", "id", ""));
    desk.fails("there is no such export; fleet has \"cabs\"");
    desk.holds("select count(*) from t", &["0"]);
}

#[test]
fn a_site_file_that_does_not_fit_is_an_error() {
    let ring = Ring::new();
    let mut fleet = ring.site("fleet", &format!("{FLEET}; create view v as select 1 as id"), "");
    let good = export("cabs", "id", "");
    for (shares, cause) in [
        (String::new(), "there is nothing to share"),
        (good.clone() + "wher = '1'", "fleet.toml, line 8: unknown field `wher`"),
        (good.clone() + "where = '\"aera\" <> 1'", "the `where` of export cabs: no such column"),
        (good.clone() + &good, "two exports are called cabs"),
        (export("cabs", "id", "ID"), "lists the column \"id\" twice"),
        (export("cabs", "colour", ""), "table \"cabs\" has no column \"colour\""),
        (export("v", "id", ""), "only ordinary tables"),
        (import("city", "cabs", "id", ""), "is not SITE/EXPORT"),
    ] {
        fleet.configure(&shares);
        fleet.fails(cause);
    }
    for (sql, cause) in
        [("update cabs set fare = 1", "fleet.sql: no such column: fare"), ("drop table cabs", "may not drop")]
    {
        fleet.configure(&good);
        fleet = fleet.with_application(sql);
        fleet.fails(cause);
    }
    fleet.holds("select name from sqlite_schema", &["cabs", "v"]);
    fleet.database = "missing.db".into();
    fleet.configure(&good);
    fleet.fails("missing.db: cannot be opened");
}

#[test]
fn a_site_has_one_agent() {
    let ring = Ring::new();
    let (_fleet, _desk) = ring.fleet_and_desk();
    ring.lab.run("ringctl", &["share", "fleet.toml"]).assert_failed("its agent is already running");
    let other = ring.site("other", FLEET, "");
    ring.lab.write(&other.file(), format!("site = 'fleet'\ndatabase = 'other.db'\n{}", export("cabs", "id", "")));
    ring.lab.run("ringctl", &["share", "other.toml"]).assert_failed("another agent is running site fleet");
}

#[test]
fn a_dropped_table_or_column_deletes_nothing() {
    let ring = Ring::new();
    let (mut fleet, mut desk) = ring.fleet_and_desk();
    fleet.run("alter table cabs rename column area to zone");
    fleet.fails("table \"cabs\" has no column \"area\"");
    fleet.run("alter table cabs rename column zone to area");
    fleet.start();
    fleet.run("drop table cabs");
    fleet.fails("table \"cabs\" does not exist");
    fleet.run("create table cabs(id integer primary key, area, customer)");
    fleet.fails("was replaced by an empty one");
    desk.holds(CABS, &["1 north -", "2 south -"]);

    desk.run("drop table cabs; create table cabs(id integer primary key, area, customer)");
    desk.fails("was replaced by an empty one");
    desk.launch(&["--allow-empty"]);
    desk.holds(CABS, &["1 north -", "2 south -"]);
    fleet.launch(&["--allow-empty"]);
    desk.holds("select count(*) from cabs", &["0"]);
    desk.has_conflicts("id", &[]);
}
