//! Rival dispatchers book the cabs of two firms, and the example of the manual.

use namering_testing::{Lab, wait_until};

use crate::site::{CABS, Ring, Site, export, import};

const FIRM_RULES: &str = "
    insert into double_bookings select cab from cabs where for_x <> 'InUse' and for_y <> 'InUse';
    update cabs set for_y = 'InUse' where for_x <> 'InUse' and for_y is null;
    update cabs set for_x = 'InUse' where for_y <> 'InUse' and for_x is null;
    update cabs set for_x = null, for_y = null where coalesce(for_x, 'InUse') = 'InUse' and coalesce(for_y, 'InUse') = 'InUse';";

/// Books one cab at a time, and tells the desk once the firm has marked the rival's column.
const DISPATCH_RULES: &str = "
    update board set MINE = null where MINE <> 'InUse' and MINE not in (select customer from board where customer is not null);
    update board as request set assigned = (select cab from board where MINE = request.customer and RIVAL = 'InUse')
      where customer is not null;
    update board set MINE = pick.customer from (
      select free.cab, request.customer from board as free join board as request on free.area = request.waits_in
      where free.for_x is null and free.for_y is null and not exists (select 1 from board where MINE = request.customer)
      order by free.cab limit 1
    ) as pick where board.cab = pick.cab;";

fn firm<'a>(ring: &'a Ring, name: &'a str) -> Site<'a> {
    let schema = format!(
        "create table double_bookings(cab); create table cabs(cab text primary key, area, for_x, for_y, driver);
         insert into cabs(cab, area, driver) values ('{name}1', 'north', 'private'), ('{name}2', 'north', 'private')"
    );
    ring.site(name, &schema, &export("cabs", "cab area", "for_x for_y")).with_application(FIRM_RULES).started()
}

fn dispatcher<'a>(ring: &'a Ring, name: &'a str, rival: &str) -> Site<'a> {
    let (mine, rival) = (format!("for_{name}"), format!("for_{rival}"));
    let firms = ["a/cabs", "b/cabs"].map(|from| import(from, "board", &format!("cab area {rival}"), &mine));
    let shares = firms.concat() + &import(&format!("desk_{name}/calls"), "board", "customer waits_in", "assigned");
    let site = ring.site(name, "create table board(cab, area, for_x, for_y, customer, waits_in, assigned)", &shares);
    site.with_application(&DISPATCH_RULES.replace("MINE", &mine).replace("RIVAL", &rival)).started()
}

#[test]
fn no_cab_is_booked_twice() {
    let ring = Ring::new();
    let mut firms = ["a", "b"].map(|name| firm(&ring, name));
    let desks = ["desk_x", "desk_y"].map(|name| {
        let schema = "create table calls(customer text primary key, waits_in, assigned)";
        ring.site(name, schema, &export("calls", "customer waits_in", "assigned")).started()
    });
    let dispatchers = [dispatcher(&ring, "x", "y"), dispatcher(&ring, "y", "x")];
    dispatchers.iter().for_each(|dispatcher| dispatcher.holds("select count(cab) from board", &["4"]));

    // With the firms stopped, both dispatchers are sure to pick the same cab.
    firms.iter_mut().for_each(Site::stop);
    for (desk, dispatcher) in desks.iter().zip(&dispatchers) {
        desk.run(&format!(
            "insert into calls(customer, waits_in) values ('{0}1', 'north'), ('{0}2', 'north')",
            desk.name
        ));
        dispatcher.holds("select cab from board where coalesce(for_x, for_y) is not null", &["a1"]);
    }
    firms.iter_mut().for_each(Site::start);
    for round in 0..2 {
        wait_until("the desks and the firms to agree on four bookings", || {
            let bookings = "select iif(for_x = 'InUse', for_y, for_x), cab from cabs";
            let mut booked = firms.each_ref().map(|firm| firm.rows(bookings)).concat();
            booked.sort();
            booked == desks.each_ref().map(|desk| desk.rows("select customer, assigned from calls")).concat()
        });
        // The next customers compete for the cabs as they are freed.
        let next = if round == 0 {
            "update calls set customer = customer || 'b', assigned = null"
        } else {
            "delete from calls"
        };
        desks.iter().for_each(|desk| desk.run(next));
    }
    for firm in &firms {
        firm.holds("select for_x, for_y from cabs", &["- -", "- -"]);
        firm.holds("select count(*) from double_bookings", &["0"]);
    }
    ring.wait_until_quiet();
    let lost = "select 1 from namering_conflicts where row ->> 'cab' = 'a1' and reason like '%came first'";
    assert!(dispatchers.iter().any(|dispatcher| !dispatcher.rows(lost).is_empty()));
    for dispatcher in &dispatchers {
        let file = std::fs::read(ring.lab.path(&dispatcher.database)).unwrap();
        assert!(!file.windows(7).any(|bytes| bytes == b"private"));
    }
}

#[test]
fn the_example_runs_as_the_manual_says() {
    let ring = Ring::new();
    let sample =
        |file: &str| std::fs::read_to_string(Lab::sample(&format!("services/sharing/examples/taxi/{file}"))).unwrap();
    ring.lab.write("rules.sql", sample("rules.sql"));
    let [mut fleet, day, night] =
        [("fleet", "fleet.sql"), ("day", "desk.sql"), ("night", "desk.sql")].map(|(name, schema)| {
            let site = ring.site(name, &sample(schema), "");
            ring.lab.write(&site.file(), sample(&site.file()));
            site.started()
        });
    [&day, &night].iter().for_each(|desk| desk.holds(CABS, &["1 north -", "2 south -"]));

    fleet.stop();
    ring.send_to_fleet(&day, "update cabs set customer = 'hotel' where id = 1");
    night.run("update cabs set customer = 'airport'");
    fleet.start();
    let refused = [
        "update 1 another edit of the row came first",
        "update 2 the provider's application replaced the value of \"customer\"",
    ];
    night.has_conflicts("id", &refused);
    fleet.run("update cabs set area = iif(id = 2, 'depot', 'east') where id > 1");
    [&day, &night].iter().for_each(|desk| desk.holds(CABS, &["1 north hotel", "3 east -"]));
}
