//! Sites that import from each other, in a ring or a mesh.

use namering_testing::wait_until;

use crate::site::{Ring, export, import};

const SCHEMA: &str = "create table t(id integer primary key, text)";
const ROWS: &str = "select * from t";

#[test]
fn a_mesh_holds_each_row_once_and_forgets_a_deleted_one() {
    let (ring, names) = (Ring::new(), ["a", "b", "c"]);
    let sites = names.map(|name| {
        let others = names.iter().filter(|&&other| other != name);
        let imports: String = others.map(|other| import(&format!("{other}/t"), "t", "id", "text")).collect();
        ring.site(name, SCHEMA, &(imports + &export("t", "id", "text"))).started()
    });
    for (id, site) in sites.iter().enumerate() {
        site.run(&format!("insert into t values ({id}, '{}')", site.name));
    }
    sites.iter().for_each(|site| site.holds(ROWS, &["0 a", "1 b", "2 c"]));
    ring.wait_until_quiet();
    sites[0].run("delete from t where id = 0; update t set text = 'edited' where id = 1");
    sites.iter().for_each(|site| site.holds(ROWS, &["1 edited", "2 c"]));
    ring.wait_until_quiet();
    sites.iter().for_each(|site| site.has_conflicts("id", &[]));
}

#[test]
fn inserts_and_deletes_go_round_a_writable_cycle_once() {
    let ring = Ring::new();
    let sites = [("a", "b/t"), ("b", "c/t"), ("c", "a/t")].map(|(name, from)| {
        ring.site(name, SCHEMA, &(import(from, "t", "", "id text") + &export("t", "", "id text"))).started()
    });
    for (id, site) in sites.iter().enumerate() {
        site.run(&format!("insert into t values ({id}, '{}')", site.name));
    }
    sites.iter().for_each(|site| site.holds(ROWS, &["0 a", "1 b", "2 c"]));
    // An insert is passed on once before it finds its owner.
    for site in sites.iter().chain(&sites) {
        wait_until("the verdicts", || site.waiting_edits() == 0);
    }
    sites[1].run("delete from t where id = 0; update t set text = 'edited' where id = 2");
    ring.wait_until_quiet();
    for site in &sites {
        site.holds(ROWS, &["1 b", "2 edited"]);
        site.has_conflicts("id", &[]);
    }
}
