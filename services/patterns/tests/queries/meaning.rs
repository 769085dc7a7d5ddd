use super::*;

#[test]
fn sequence_and_or_have_equal_rank_and_filter_covers_all_to_its_left() {
    assert_eq!(matches("SELECT * WHERE A OR B ; C", "A C"), "01");
    assert_eq!(matches("SELECT * WHERE A ; B OR C", "C"), "0");
    assert_eq!(matches("SELECT * WHERE N ; A FILTER N[v > 1]", "N(id=0,v=1) N(id=0,v=2) A"), "12");
    assert_eq!(matches("SELECT * WHERE N FILTER N[v > 1] OR A", "N(id=0,v=1) A"), "1");
}

#[test]
fn a_repeated_choice_repeats() {
    assert_eq!(matches("SELECT * WHERE (A OR B)+ CONSUME BY NONE", "A B"), "0 01 1");
}

#[test]
fn strategies_choose_among_matches_with_the_same_ends() {
    let under = |strategy| matches(&format!("SELECT {strategy} * WHERE A ; B+ ; A ; C"), "A B A B A C");
    assert_eq!(under("ALL"), "0125 01345 0145 0345 2345");
    assert_eq!(under("MAX"), "0125 01345 2345");
    assert_eq!(under("NEXT"), "0125 2345");
    assert_eq!(under("LAST"), "01345 2345");
    assert_eq!(under("STRICT"), "2345");
}

#[test]
fn hidden_events_collapse_matches_only_in_the_middle() {
    assert_eq!(matches("SELECT A, C WHERE A ; B ; C", "A B B C"), "03");
    assert_eq!(matches("SELECT x WHERE A ; B AS x ; C", "A A B C"), "2 2");
}

#[test]
fn from_leaves_other_streams_out() {
    assert_eq!(matches("SELECT * FROM Other WHERE A", "A"), "");
    assert_eq!(matches("SELECT * FROM S, Other WHERE Other>A OR S>B", "A B"), "1");
}

#[test]
fn windows_exclude_their_bound() {
    let input = format!("A {} B", "C ".repeat(60));
    let found = |window| matches(&format!("SELECT A WHERE A ; B WITHIN {window}"), &input);
    for too_short in ["61 EVENTS", "61 seconds", "1 MINUTE 1 SECOND"] {
        assert_eq!(found(too_short), "", "{too_short}");
    }
    for enough in ["62 EVENTS", "1 minutes 2 SECONDS", "1 HOUR", "9223372036854775807 HOURS"] {
        assert_eq!(found(enough), "0", "{enough}");
    }
    assert_eq!(matches("SELECT * WHERE N ; N WITHIN 2 [v]", "N(id=0,v=1.9) N(id=0,v=3) N(id=0,v=4.9)"), "12");
}

#[test]
fn conditions_mean_what_they_say() {
    let number = "N(id=9007199254740993,v=-1.5)";
    for (condition, holds) in [
        ("id = 9007199254740993", true),
        ("id = 9007199254740992", false),
        ("id > 9007199254740992.0", true),
        ("id * id / id - 9007199254740992 == 1", true),
        ("id IN {9007199254740992, 1}", false),
        ("7 / 2 = 3.5 AND 7 % 2 = 1 AND 1 + 2 * 3 = 7 AND 3 - 2 - 1 = 0", true),
        ("-v = .15e1 AND +v < 0", true),
        ("v IN {3, -1.5, -7} AND v IN {..-1.5} AND v IN {-1.5..} AND v NOT IN {-1..5}", true),
        ("NOT v > 0 AND v > 0", false),
        ("v < 0 OR v > 0 AND v > 0", true),
        ("1 / 0 > id", true),
        ("0 / 0 = 0 / 0 OR 1 % 0 != 1", false),
    ] {
        let found = matches(&format!("SELECT * WHERE N FILTER N[{condition}]"), number);
        assert_eq!(found == "0", holds, "{condition}");
    }
    for (condition, holds) in [
        ("s = 'it''s' AND `max`", true),
        ("s IN {'z', 'it''s', 'a'}", true),
        ("s LIKE 'i.*s'", true),
        ("s LIKE 'it|x'", false),
        ("s NOT LIKE 't'", true),
    ] {
        let found = matches(&format!("SELECT * WHERE W FILTER W[{condition}]"), "W(s=it's,max=TRUE)");
        assert_eq!(found == "0", holds, "{condition}");
    }
}

#[test]
fn a_test_on_a_missing_attribute_is_false() {
    let found = |condition| matches(&format!("SELECT * WHERE (A OR N) AS x FILTER x[{condition}]"), "A");
    assert_eq!([found("v = 1"), found("v != 1"), found("NOT v = 1")], ["", "", "0"]);
}

#[test]
fn a_semicolon_ends_a_query_only_before_another_or_at_the_end() {
    let text = "select * where A ; -- then\r\n B; \r\n/* next */ SELECT * WHERE C;";
    let queries = Query::parse_all(text, &schema()).unwrap();
    let texts: Vec<_> = queries.iter().map(Query::text).collect();
    assert_eq!(texts, ["select * where A ; -- then\r\n B", "SELECT * WHERE C"]);
}

#[test]
fn a_boolean_that_is_neither_true_nor_false_is_doubted() {
    let schema = schema();
    let doubt = |line| schema.decode_call(schema.stream("S").unwrap(), line, 0).unwrap().doubt;
    assert_eq!(doubt("W(s=,max=False)"), None);
    assert_eq!(doubt("W(s=,max=yes)").unwrap(), "\"yes\" is read as false; only \"true\" is true");
}
