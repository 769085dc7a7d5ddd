use namering_client::Retention;

use super::*;

const LAST_LINK: &str = "WITH RECURSIVE chain(at) AS (SELECT 1 UNION ALL SELECT next FROM links, chain WHERE id = at) \
                         SELECT max(at) FROM chain";

/// Starts a site, closes a cycle in its table and opens it again. Gives the error in between.
fn error_of_a_cycle(application: &str, filter: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let user = Connection::open(path("site.db")).unwrap();
    user.execute_batch("CREATE TABLE links(id INTEGER PRIMARY KEY, next, last); INSERT INTO links VALUES (1, 2, 0)")
        .unwrap();
    let site_file = format!(
        "site = 's'\ndatabase = 'site.db'\napplication = 'site.sql'\n\
         [[export]]\nname = 'e'\ntable = 'links'\nread_only = ['id']\nwhere = '{filter}'"
    );
    std::fs::write(path("site.toml"), site_file).unwrap();
    std::fs::write(path("site.sql"), application).unwrap();
    let (name, id, retention) = <(_, _, Retention)>::default();
    let topic = TopicInfo { name, id, retention, first: 1, next: 1, bytes: 0, subscribers: 0 };
    let topics = Topics { feeds: vec![topic.clone()], inboxes: vec![topic], sources: Vec::new() };
    let config = Arc::new(Config::read(&path("site.toml")).unwrap());
    let mut site = Site::with_time_limit(config, topics, false, Duration::from_millis(200)).unwrap();
    site.handle(&Event::Start).unwrap();

    user.execute_batch("INSERT INTO links VALUES (2, 1, 0)").unwrap();
    let Err(Error::Unfit(error)) = site.handle(&Event::Look) else { panic!("the site should have to stop") };
    user.execute_batch("UPDATE links SET next = 3 WHERE id = 2").expect("the database is unlocked");
    assert!(!site.handle(&Event::Look).unwrap().messages.is_empty(), "the new row is still shared");
    error
}

#[test]
fn an_application_that_never_ends_is_stopped() {
    let error = error_of_a_cycle(&format!("UPDATE links SET last = ({LAST_LINK})"), "1");
    assert!(error.starts_with("the application ran for over 200ms"), "{error}");
}

#[test]
fn a_filter_that_never_ends_is_stopped() {
    let error = error_of_a_cycle("", &format!("id < ({LAST_LINK})"));
    assert!(error.starts_with(r#"a `where` on main."links" ran for over 200ms"#), "{error}");
}
