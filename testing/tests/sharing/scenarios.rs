//! The examples of Takeichi's BCDS: Orchestra, DejimaXYZ and Turnaround.

use crate::site::{Ring, Site, export, import};

#[test]
fn orchestra_passes_names_down_a_chain_and_back() {
    let (ring, file) = (Ring::new(), "orchestra.db");
    let ubio_shares = import("gus/gus", "ubio", "g_n g_c", "") + &export("ubio", "", "u_n u_c");
    let ubio = ring.site_in(file, "ubio", "create table ubio(g_n int, g_c int, u_n int, u_c int)", &ubio_shares);
    let ubio = ubio.with_application(
        "insert into ubio(u_n, u_c) select g_n, g_c from ubio where g_n is not null except select u_n, u_c from ubio",
    );
    let ubio = ubio.started();
    ubio.agent().wait_for_log("provider gus is not running");

    let gus_schema = "create table gus(g_i int, g_c int, g_n int); insert into gus values (1, 4, 5), (3, 5, 2)";
    let mut gus = ring.site_in(file, "gus", gus_schema, &export("gus", "g_c g_n", "")).started();
    let mut at_ubio = vec!["5 4 - -", "2 5 - -", "- - 5 4", "- - 2 5"];
    ubio.holds("select * from ubio", &at_ubio);

    let biosql_schema = "create table biosql(u_n int, u_c int);
        create table b(i int, n int); insert into b values (3, 5), (101, 2), (102, 3), (103, 5);
        create table s(i int, c int); insert into s values (3, 4), (101, 5), (102, 2), (103, 4)";
    let biosql = ring.site_in(file, "biosql", biosql_schema, &import("ubio/ubio", "biosql", "", "u_n u_c"));
    let biosql =
        biosql.with_application("insert into biosql select n, c from b join s using (i) except select * from biosql");
    let biosql = biosql.started();
    at_ubio.push("- - 3 2");
    ubio.holds("select * from ubio", &at_ubio);
    ring.wait_until_quiet();
    biosql.holds("select * from biosql", &["5 4", "2 5", "3 2"]);

    gus.stop();
    gus.run("insert into gus values (7, 8, 9)");
    gus.start();
    biosql.holds("select * from biosql", &["5 4", "2 5", "3 2", "9 8"]);
    gus.run("delete from gus where g_i = 7");
    at_ubio.push("- - 9 8");
    ubio.holds("select * from ubio", &at_ubio);

    biosql.run("update biosql set u_c = 9 where u_n = 3");
    at_ubio.push("- - 3 9");
    ubio.holds("select * from ubio", &at_ubio);
    ring.wait_until_quiet();
    biosql.holds("select * from biosql", &["5 4", "2 5", "3 2", "9 8", "3 9"]);
    gus.holds("select * from gus", &["1 4 5", "3 5 2"]);
    gus.holds("select count(*) from namering_conflicts", &["0"]);
}

/// A site that owns `values` in the column of its name, and imports the other columns from the hub.
fn spoke<'a>(ring: &'a Ring, name: &'a str, values: &str, columns: &str) -> Site<'a> {
    let schema = format!("create table t({}); insert into t({name}) values {values}", columns.replace(' ', ", "));
    let others: Vec<_> = columns.split(' ').filter(|&column| column != name).collect();
    ring.site(name, &schema, &(export("t", name, "") + &import("hub/t", "t", &others.join(" "), "")))
}

fn imports_of_spokes() -> String {
    ["x", "y", "z"].map(|name| import(&format!("{name}/t"), "t", name, "")).concat()
}

#[test]
fn dejima_gives_every_site_every_row_once() {
    let ring = Ring::new();
    let x = spoke(&ring, "x", "('x0'), ('x1')", "x y z").started();
    let hub = ring.site("hub", "create table t(x, y, z)", &(imports_of_spokes() + &export("t", "x y z", ""))).started();
    let y = spoke(&ring, "y", "('y0')", "x y z").started();
    let z = spoke(&ring, "z", "('z1'), ('z2')", "x y z").started();
    let mut sites = [x, hub, y, z];
    for site in &sites {
        site.holds("select * from t", &["x0 - -", "x1 - -", "- y0 -", "- - z1", "- - z2"]);
    }

    sites[3].run("update t set z = 'z9' where z = 'z1'; delete from t where z = 'z2'; insert into t(z) values ('z3')");
    sites[0].run("update t set y = 'forged' where y = 'y0'");
    sites[0].has_conflicts("y", &["update forged the column \"y\" is read-only"]);
    for site in &mut sites {
        site.kill();
        site.start();
    }
    ring.wait_until_quiet();
    for site in &sites {
        site.holds("select * from t", &["x0 - -", "x1 - -", "- y0 -", "- - z9", "- - z3"]);
    }
}

#[test]
fn turnaround_revises_drafts_from_members_and_comments() {
    let (ring, columns) = (Ring::new(), "x y z chapter draft comment revision");
    let members = [("x", "(3), (4), (2), (1)"), ("y", "(5), (7)"), ("z", "(4), (2), (6)")];
    let members = members.map(|(name, values)| spoke(&ring, name, values, columns).started());
    let schema = "create table t(x, y, z, chapter, draft real, comment, revision real);
        insert into t(chapter) values ('X'), ('Y'), ('Z')";
    let shares = imports_of_spokes() + &export("t", "x y z chapter draft revision", "comment");
    let _hub = ring.site("hub", schema, &shares).with_application(
        "update t set draft = (select max(x) - avg(x) from t) where chapter = 'X';
         update t set draft = (select avg(y) - min(y) from t) where chapter = 'Y';
         update t set draft = (select max(z) - min(z) from t) where chapter = 'Z';
         update t set revision = draft - comment where chapter is not null;",
    );
    let _hub = _hub.started();
    let public_import = import("hub/t", "t", "chapter draft", "comment");
    let public = ring.site("public", "create table t(chapter, draft, comment)", &public_import).started();
    public.holds("select * from t", &["X 1.5 -", "Y 1.0 -", "Z 4.0 -"]);

    let members_see = |y: &str| {
        let chapters = "select chapter, draft, revision from t where chapter is not null";
        members.iter().for_each(|member| member.holds(chapters, &["X 1.5 -0.5", y, "Z 4.0 1.0"]));
    };
    public.run("update t set comment = iif(chapter = 'Z', 3, 2)");
    members_see("Y 1.0 -1.0");
    members[1].run("update t set y = 4 where y = 7");
    members_see("Y 0.5 -1.5");
    members[1].run("update t set y = 8 where y = 5");
    members_see("Y 2.0 0.0");
    ring.wait_until_quiet();
    public.has_conflicts("comment", &[]);
}
