//! A ring of one server, and sites on it.

use std::time::Instant;

use namering_testing::{Lab, PATIENCE, Program, Signal, wait_until};
use rusqlite::Connection;
use rusqlite::types::ValueRef;

/// An exchange between agents that has not ended publishes well within this many looks at the ring.
const STILL_LOOKS: usize = 15;

pub struct Ring {
    pub server: Option<Program>,
    pub lab: Lab,
}

pub struct Site<'a> {
    pub lab: &'a Lab,
    pub name: &'a str,
    pub database: String,
    agent: Option<Program>,
}

impl Ring {
    pub fn new() -> Ring {
        let lab = Lab::default();
        Ring { server: Some(lab.member(0, &[])), lab }
    }

    /// A site with a file of its own, made by `schema`. Its agent is not started.
    pub fn site<'a>(&'a self, name: &'a str, schema: &str, shares: &str) -> Site<'a> {
        self.site_in(&format!("{name}.db"), name, schema, shares)
    }

    pub fn site_in<'a>(&'a self, database: &str, name: &'a str, schema: &str, shares: &str) -> Site<'a> {
        let site = Site { lab: &self.lab, name, database: database.into(), agent: None };
        site.configure(shares);
        site.run(schema);
        site
    }

    /// A provider of `cabs` with a private driver, and an importer that may write the customer. Both are in sync.
    pub fn fleet_and_desk(&self) -> (Site<'_>, Site<'_>) {
        let fleet = self.site("fleet", FLEET, &export("cabs", "id area", "customer")).started();
        (fleet, self.desk("desk"))
    }

    pub fn desk<'a>(&'a self, name: &'a str) -> Site<'a> {
        let schema = "create table cabs(id integer primary key, area, customer, note)";
        let desk = self.site(name, schema, &import("fleet/cabs", "cabs", "id area", "customer")).started();
        desk.agent().wait_for_log("up to date");
        desk
    }

    /// Has the topics of `SITE/EXPORT` keep very little.
    pub fn shorten_retention(&self, share: &str, size: &str) {
        let mut client = self.lab.client();
        for topic in ["feed", "inbox"] {
            client.ok(&format!("create_topic share/{share}/{topic} --max-size {size}"));
        }
    }

    /// How many messages `topic` has had.
    fn published(&self, topic: &str) -> u64 {
        self.lab.client().ok(&format!("replay {topic}"))["messages"].as_array().unwrap().last().unwrap()["sequence"]
            .as_u64()
            .unwrap()
    }

    /// Runs `sql` at `importer`, and waits until its edit is in the inbox of `fleet/cabs`.
    pub fn send_to_fleet(&self, importer: &Site, sql: &str) {
        let before = self.published("share/fleet/cabs/inbox");
        importer.run(sql);
        wait_until("the edit to be sent", || self.published("share/fleet/cabs/inbox") > before);
    }

    /// Fails if agents never stop publishing.
    #[track_caller]
    pub fn wait_until_quiet(&self) {
        let (mut client, mut last, mut still) = (self.lab.client(), None, 0);
        wait_until("the sites to go quiet", || {
            let topics = Some(client.ok("list_topics"));
            still = if topics == last { still + 1 } else { 0 };
            last = topics;
            still == STILL_LOOKS
        });
    }
}

pub const FLEET: &str = "create table cabs(id integer primary key, area, customer, driver);
    insert into cabs values (1, 'north', null, 'private-1'), (2, 'south', null, 'private-2')";
pub const CABS: &str = "select id, area, customer from cabs";

/// An export that is named after its table. Columns are separated by spaces.
pub fn export(table: &str, read_only: &str, read_write: &str) -> String {
    format!("[[export]]\nname = {table:?}\n{}", columns(table, read_only, read_write))
}

pub fn import(from: &str, table: &str, read_only: &str, read_write: &str) -> String {
    format!("[[import]]\nfrom = {from:?}\n{}", columns(table, read_only, read_write))
}

fn columns(table: &str, read_only: &str, read_write: &str) -> String {
    let [read_only, read_write] = [read_only, read_write].map(|names| names.split_whitespace().collect::<Vec<_>>());
    format!("table = {table:?}\nread_only = {read_only:?}\nread_write = {read_write:?}\n")
}

impl<'a> Site<'a> {
    pub fn configure(&self, shares: &str) {
        self.lab.write(&self.file(), format!("site = {:?}\ndatabase = {:?}\n{shares}", self.name, self.database));
    }

    pub fn with_application(self, sql: &str) -> Site<'a> {
        let (file, application) = (self.file(), format!("{}.sql", self.name));
        self.lab.write(&application, sql);
        let settings = std::fs::read_to_string(self.lab.path(&file)).unwrap();
        self.lab.write(&file, format!("application = {application:?}\n{settings}"));
        self
    }

    pub fn file(&self) -> String {
        format!("{}.toml", self.name)
    }

    pub fn launch(&mut self, options: &[&str]) {
        self.agent = Some(self.lab.start("ringctl", &[&["share", &self.file()], options].concat()));
    }

    #[track_caller]
    pub fn start(&mut self) {
        self.launch(&[]);
        self.agent().wait_for_log("is sharing");
    }

    #[track_caller]
    pub fn started(mut self) -> Site<'a> {
        self.start();
        self
    }

    pub fn is_running(&self) -> bool {
        self.agent.is_some()
    }

    pub fn agent(&self) -> &Program {
        self.agent.as_ref().expect("the agent was started")
    }

    pub fn kill(&mut self) {
        self.agent = None;
    }

    #[track_caller]
    pub fn stop(&mut self) {
        self.agent().wait_for_log("is sharing");
        self.agent().signal(Signal::SIGTERM);
        let ended = self.agent.take().unwrap().wait();
        assert_eq!(ended.status, Some(0), "{ended:#?}");
    }

    /// Checks that the agent ends with an error, starting it if it is not running.
    #[track_caller]
    pub fn fails(&mut self, cause: &str) {
        if !self.is_running() {
            self.launch(&[]);
        }
        self.agent.take().unwrap().wait().assert_failed(cause);
    }

    pub fn connect(&self) -> Connection {
        let db = Connection::open(self.lab.path(&self.database)).unwrap();
        db.busy_timeout(PATIENCE).unwrap();
        db
    }

    /// Runs `sql` as one transaction.
    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.connect().execute_batch(&format!("begin immediate; {sql}; commit")).unwrap();
    }

    /// Waits until the agent has taken up every write to `table`.
    #[track_caller]
    pub fn has_captured(&self, table: &str) {
        self.holds(&format!("select count(*) from \"_namering/{}/journal/{table}\"", self.name), &["0"]);
    }

    /// The number of edits that await a verdict.
    pub fn waiting_edits(&self) -> usize {
        self.rows(&format!("select count(*) from \"_namering/{}/edits\"", self.name))[0].parse().unwrap()
    }

    /// The sorted result, with spaces between values and `-` for NULL.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        let db = self.connect();
        let mut select = db.prepare(query).unwrap();
        let width = select.column_count();
        let text = |value: ValueRef| match value {
            ValueRef::Null => "-".into(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => format!("{number:?}"),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        };
        let line =
            |row: &rusqlite::Row| Ok((0..width).map(|at| text(row.get_ref_unwrap(at))).collect::<Vec<_>>().join(" "));
        let mut rows: Vec<_> = select.query_map([], line).unwrap().map(Result::unwrap).collect();
        rows.sort();
        rows
    }

    /// Waits until `query` gives `wanted`, in any order.
    #[track_caller]
    pub fn holds(&self, query: &str, wanted: &[impl AsRef<str>]) {
        let mut wanted: Vec<_> = wanted.iter().map(AsRef::as_ref).collect();
        wanted.sort();
        let began = Instant::now();
        wait_until(query, || {
            let rows = self.rows(query);
            assert!(rows == wanted || began.elapsed() < PATIENCE * 9 / 10, "{}: {rows:?} is not {wanted:?}", self.name);
            rows == wanted
        });
    }

    /// Waits until the conflicts table holds just these, each as its action, one value of its row and its reason.
    #[track_caller]
    pub fn has_conflicts(&self, column: &str, wanted: &[&str]) {
        let query =
            format!("select action, row ->> '{column}', reason from namering_conflicts where site = '{}'", self.name);
        self.holds(&query, wanted);
    }
}
