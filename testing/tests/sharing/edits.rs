//! Which edits stand, and what becomes of the others.

use crate::site::{CABS, FLEET, Ring, export, import};

#[test]
fn forbidden_edits_are_undone_and_kept() {
    let ring = Ring::new();
    let (fleet, desk) = ring.fleet_and_desk();
    desk.run("update cabs set note = 'mine ' || id");
    desk.has_captured("cabs");
    desk.run(
        "update cabs set area = 'west', customer = 'c' where id = 1; delete from cabs where id = 2;
         insert into cabs values (7, 'east', null, 'new')",
    );
    desk.has_conflicts(
        "area",
        &[
            "update west the column \"area\" is read-only",
            "delete south an import with read-only columns allows no delete",
            "insert east an import with read-only columns allows no insert",
        ],
    );
    desk.run("update cabs set id = 9 where id = 1");
    desk.holds("select count(*) from namering_conflicts", &["4"]);
    desk.holds("select id, area, customer, note like 'mine%' from cabs", &["1 north - 1", "2 south - 1"]);
    fleet.holds(CABS, &["1 north -", "2 south -"]);
}

#[test]
fn an_undone_delete_keeps_the_private_values_written_just_before_it() {
    let ring = Ring::new();
    let (_fleet, mut desk) = ring.fleet_and_desk();
    desk.run("alter table cabs add column spare; update cabs set note = 'old'");
    desk.has_captured("cabs");
    desk.run(
        "update cabs set note = 'new ' || id; update cabs set id = 9 where id = 2;
         insert into cabs(id, note) values (2, 'another row'); delete from cabs",
    );
    desk.holds("select id, note from cabs", &["1 new 1", "2 new 2"]);
    desk.holds("select row ->> 'note' from namering_conflicts", &["new 1", "new 2"]);

    // What notes the values is no obstacle to changing the private columns.
    desk.stop();
    desk.run("alter table cabs drop column spare; alter table cabs add column a; alter table cabs add column b");
    desk.run("update cabs set note = 'stopped'; delete from cabs where id = 1");
    desk.start();
    desk.holds("select id, note from cabs", &["1 stopped", "2 stopped"]);
}

#[test]
fn a_writable_subset_of_a_partly_read_only_export_cannot_delete() {
    let ring = Ring::new();
    let fleet = ring.site("fleet", FLEET, &export("cabs", "id", "area")).started();
    let desk = ring.site("desk", "create table t(area)", &import("fleet/cabs", "t", "", "area")).started();
    desk.holds("select * from t", &["north", "south"]);
    desk.run("delete from t where area = 'north'; update t set area = 'east'");
    desk.has_conflicts("area", &["delete north an export with read-only columns allows no delete"]);
    desk.holds("select * from t", &["north", "east"]);
    fleet.holds(CABS, &["1 north -", "2 east -"]);
}

#[test]
fn a_sites_successive_edits_do_not_compete_with_each_other() {
    let ring = Ring::new();
    let (mut fleet, desk) = ring.fleet_and_desk();
    fleet.stop();
    for count in 1..=3 {
        desk.run(&format!("update cabs set customer = {count} where id = 1"));
        desk.has_captured("cabs");
    }
    assert_eq!(desk.waiting_edits(), 3);
    // A private column is no part of the row's version.
    fleet.run("update cabs set driver = 'another'");
    fleet.start();
    fleet.holds(CABS, &["1 north 3", "2 south -"]);
    ring.wait_until_quiet();
    desk.has_conflicts("id", &[]);
}

#[test]
fn an_edit_goes_up_through_onward_exports_and_its_refusal_comes_down() {
    let ring = Ring::new();
    let (mut fleet, mut desk) = ring.fleet_and_desk();
    desk.stop();
    desk.configure(&(import("fleet/cabs", "cabs", "id area", "customer") + &export("cabs", "id", "customer")));
    desk.run("update cabs set note = 'private'");
    desk.start();
    let booth =
        ring.site("booth", "create table t(id, customer)", &import("desk/cabs", "t", "id", "customer")).started();
    booth.holds("select * from t", &["1 -", "2 -"]);
    fleet.stop();
    fleet.run("update cabs set customer = 'first' where id = 2");
    booth.run("update t set customer = 'far'");
    desk.holds(CABS, &["1 north far", "2 south far"]);
    fleet.start();
    booth.holds("select * from t", &["1 far", "2 first"]);
    booth.holds(
        "select row, reason from namering_conflicts",
        &[r#"{"customer":"far","id":2} another edit of the row came first"#],
    );
    fleet.holds(CABS, &["1 north far", "2 south first"]);
}

#[test]
fn the_providers_constraints_refuse_only_the_edits_that_break_them() {
    let ring = Ring::new();
    let schema = "create table kinds(kind primary key); insert into kinds values ('ok');
        create table t(id integer primary key, code unique on conflict replace, size check (size < 10),
          kind references kinds deferrable initially deferred);
        create trigger veto before insert on t when new.code = 'vetoed' begin select raise(rollback, 'no thanks'); end;
        create table audit(size check (size <> 7));
        insert into t values (1, 'taken', 1, 'ok')";
    let provider = ring.site("provider", schema, &(export("t", "", "id code size kind") + "where = 'size > 0'"));
    let provider =
        provider.with_application("begin; delete from audit; insert into audit select size from t; commit;").started();
    let importer = ring.site(
        "importer",
        "create table t(id, code, size, kind)",
        &import("provider/t", "t", "", "id code size kind"),
    );
    let importer = importer.started();
    importer.holds("select id from t", &["1"]);
    importer.run(
        "insert into t values (2, 'taken', 1, 'ok'), (3, 'c', 99, 'ok'), (4, 'd', 1, 'odd'), (5, 'vetoed', 1, 'ok'),
           (6, 'f', 7, 'ok'), (7, 'g', 0, 'ok'), (8, 'h', 1, 'ok')",
    );
    importer.has_conflicts(
        "id",
        &[
            "insert 2 the provider's table refused it: UNIQUE constraint failed: t.code",
            "insert 3 the provider's table refused it: CHECK constraint failed: size < 10",
            "insert 4 the provider's table refused it: FOREIGN KEY constraint failed",
            "insert 5 the provider's table refused it: no thanks",
            "insert 6 the provider's application refused it: CHECK constraint failed: size <> 7",
            "insert 7 the provider's table refused it: the new row is outside the export's filter",
        ],
    );
    [&provider, &importer].iter().for_each(|site| site.holds("select id, code from t", &["1 taken", "8 h"]));
}

#[test]
fn a_providers_reason_is_kept_short_and_safe_to_print() {
    let ring = Ring::new();
    let (fleet, desk) = ring.fleet_and_desk();
    let reason = format!("\x1b[2J{}", "é".repeat(5000));
    fleet.run(&format!("create trigger veto before update on cabs begin select raise(abort, '{reason}'); end"));
    desk.run("update cabs set customer = 'c' where id = 1");
    let kept = "select substr(reason, 1, 42), length(reason) < 1000 from namering_conflicts";
    desk.holds(kept, &[r"the provider's table refused it: \x1b[2Jéé 1"]);
}

#[test]
fn a_row_that_the_importers_table_cannot_take_waits_and_displaces_nothing() {
    let ring = Ring::new();
    let fleet = ring.site("fleet", FLEET, &export("cabs", "id area customer", "")).started();
    let schema =
        "create table cabs(id integer primary key, area unique, customer); insert into cabs values (1, 'own', null)";
    let desk = ring.site("desk", schema, &import("fleet/cabs", "cabs", "id area customer", "")).started();
    let waits =
        "receive north the provider's change waits until the table can take it: UNIQUE constraint failed: cabs.id";
    desk.has_conflicts("area", &[waits]);
    desk.holds(CABS, &["1 own -", "2 south -"]);
    desk.run("delete from cabs where id = 1");
    desk.holds(CABS, &["1 north -", "2 south -"]);

    fleet.run("update cabs set area = iif(id = 1, 'south', 'north')");
    desk.holds(CABS, &["1 south -", "2 north -"]);
    desk.has_conflicts("area", &[waits]);
}

#[test]
fn the_application_runs_once_for_each_change_and_not_for_its_own() {
    let ring = Ring::new();
    let schema = format!("{FLEET}; create table input(n); create table unrelated(n); update cabs set area = 0");
    let fleet = ring.site("fleet", &schema, &export("cabs", "id area", "customer"));
    let rules = "create temp table step as select 1 + count(*) as n from input; update cabs set area = area + (select n from step)";
    let mut fleet = fleet.with_application(rules).started();
    let desk = ring.desk("desk");
    let has_run = |total: &str| desk.holds("select distinct area from cabs", &[total]);
    desk.run("update cabs set customer = 'incoming'");
    has_run("1");
    fleet.run("update cabs set driver = 'outside'");
    has_run("2");
    fleet.run("insert into unrelated values (1)");
    fleet.stop();
    fleet.start();
    fleet.stop();
    fleet.run("insert into input values (1)");
    fleet.start();
    ring.wait_until_quiet();
    has_run("4");
}

#[test]
fn an_application_does_not_repeat_an_edit_that_is_always_refused() {
    let ring = Ring::new();
    let fleet = ring.site("fleet", FLEET, &export("cabs", "id area", "customer"));
    let _fleet = fleet.with_application("update cabs set customer = null").started();
    let desk = ring.site(
        "desk",
        "create table cabs(id, area, customer)",
        &import("fleet/cabs", "cabs", "id area", "customer"),
    );
    let desk = desk.with_application("update cabs set customer = 'again' where id = 1").started();
    desk.has_conflicts("id", &["update 1 the provider's application replaced the value of \"customer\""]);
    ring.wait_until_quiet();
    desk.holds("select count(*), (select count(customer) from cabs) from namering_conflicts", &["1 0"]);
}

#[test]
fn a_filter_follows_the_other_tables_that_it_reads() {
    let ring = Ring::new();
    let schema = format!("{FLEET}; create table open(area); insert into open values ('north')");
    let fleet = ring
        .site("fleet", &schema, &(export("cabs", "id area", "customer") + "where = 'area in open -- note'"))
        .started();
    let desk = ring.desk("desk");
    desk.holds(CABS, &["1 north -"]);
    fleet.run("update open set area = 'south'");
    desk.holds(CABS, &["2 south -"]);
}
