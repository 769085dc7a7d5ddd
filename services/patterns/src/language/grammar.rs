//! The grammar. Every token takes the blanks after it, so an error points at the start of a token.

use std::ops::Bound;

use super::syntax::*;
use crate::number::{Number, Operator};

/// Bounds the recursion of the parser and of everything that walks its trees.
pub const MAX_NESTING: usize = 32;
pub const TOO_DEEP: &str = "less nesting";
pub const NAME: &str = "a name";

const KEYWORDS: &str = "ALL AND ANY AS BY CONSUME DECLARE EVENT EVENTS FILTER FROM HOUR HOURS IN \
    LAST LIKE MAX MINUTE MINUTES NEXT NONE NOT OR PARTITION SECOND SECONDS SELECT STREAM STRICT \
    WHERE WITHIN";

pub fn is_keyword(word: &str) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(word))
}

fn joined<'a>(mut parts: Vec<Expression<'a>>, join: fn(Vec<Expression<'a>>) -> Form<'a>) -> Expression<'a> {
    match parts.len() {
        1 => parts.remove(0),
        _ => Expression { offset: parts[0].offset, form: join(parts) },
    }
}

fn arithmetic<'a>(first: Expression<'a>, rest: Vec<(Operator, Expression<'a>)>) -> Expression<'a> {
    if rest.is_empty() {
        return first;
    }
    Expression { offset: first.offset, form: Form::Arithmetic(first.into(), rest) }
}

peg::parser! { pub grammar rules() for str {
    pub rule declarations() -> Vec<Declaration<'input>>
        = _ all:(d:declaration() terminator() { d })* end() { all }

    pub rule queries() -> Vec<Select<'input>>
        = _ all:(q:select() terminator() { q })* end() { all }

    pub rule declarations_and_queries() -> (Vec<Declaration<'input>>, Vec<Select<'input>>)
        = _ all:(d:declaration() terminator() { d })* q:queries() { (all, q) }

    rule declaration() -> Declaration<'input>
        = key("DECLARE") key("EVENT") n:name() "(" _ a:(attribute() ** comma()) ")" _
            { Declaration::Event(n, a) }
        / key("DECLARE") key("STREAM") n:name() "(" _ types:names() ")" _
            { Declaration::Stream(n, types) }

    rule attribute() -> (Name<'input>, Name<'input>)
        = n:name() kind:(quiet!{ name() } / expected!("a type")) { (n, kind) }

    rule select() -> Select<'input>
        = start:position!() key("SELECT") strategy:strategy()
          labels:("*" _ { None } / n:names() { Some(n) })
          streams:(key("FROM") n:names() { n })?
          key("WHERE") pattern:pattern(0)
          partition:(key("PARTITION") key("BY") p:(("[" _ n:names() "]" _ { n }) ++ comma()) { p })?
          window:(key("WITHIN") w:window() { w })?
          consumption:consumption()
          end:position!()
        {
            let partition = partition.unwrap_or_default();
            Select { span: start..end, strategy, labels, streams, pattern, partition, window, consumption }
        }

    rule strategy() -> Strategy
        = key("NEXT") { Strategy::Next }
        / key("LAST") { Strategy::Last }
        / key("MAX") { Strategy::Max }
        / key("STRICT") { Strategy::Strict }
        / (key("ALL") / key("ANY"))? { Strategy::All }

    rule consumption() -> Consumption
        = key("CONSUME") key("BY") c:(
              key("ANY") { Consumption::Any }
            / key("PARTITION") { Consumption::Partition }
            / key("NONE") { Consumption::None }
          ) { c }
        / { Consumption::Any }

    rule window() -> Window<'input>
        = offset:position!() length:count() unit:(
              key("EVENTS") { Unit::Events }
            / "[" _ n:name() "]" _ { Unit::Attribute(n) }
          ) { Window { offset, length, unit } }
        / offset:position!() parts:(
              h:span("HOURS", 3_600_000) m:span("MINUTES", 60_000)? s:span("SECONDS", 1000)? { [Some(h), m, s] }
            / m:span("MINUTES", 60_000) s:span("SECONDS", 1000)? { [None, Some(m), s] }
            / s:span("SECONDS", 1000) { [None, None, Some(s)] }
          ) {
            let length = parts.into_iter().flatten().fold(0, i64::saturating_add);
            Window { offset, length, unit: Unit::Milliseconds }
          }

    rule span(plural: &'static str, unit_ms: i64) -> i64
        = n:count() (key(plural) / quiet!{ key(plural.trim_end_matches('S')) })
            { n.saturating_mul(unit_ms) }

    // Patterns

    rule pattern(depth: usize) -> Pattern<'input>
        = first:postfixed(depth) steps:(
              ";" _ !key("SELECT") p:postfixed(depth) { Step::Then(p) }
            / key("OR") p:postfixed(depth) { Step::Or(p) }
            / key("FILTER") f:filter(depth) { Step::Filter(f) }
          )* { Pattern::Chain(first.into(), steps) }

    rule postfixed(depth: usize) -> Pattern<'input>
        = first:primary(depth) steps:(
              ("+" _)+ { Step::Repeat }
            / key("AS") n:name() { Step::Label(n) }
          )* { Pattern::Chain(first.into(), steps) }

    rule primary(depth: usize) -> Pattern<'input>
        = "(" _ deeper(depth) p:pattern(depth + 1) ")" _ { p }
        / stream:(n:name() quiet!{ ">" } _ { n })? kind:name() { Pattern::Event { stream, kind } }

    rule filter(depth: usize) -> Filter<'input>
        = any:((all:(one_filter(depth) ++ key("AND")) { Filter::And(all) }) ++ key("OR"))
            { Filter::Or(any) }

    rule one_filter(depth: usize) -> Filter<'input>
        = "(" _ deeper(depth) f:filter(depth + 1) ")" _ { f }
        / n:name() "[" _ e:expression(depth) "]" _ { Filter::Every(n, e) }

    // Conditions, loosest first

    rule expression(depth: usize) -> Expression<'input>
        = any:(conjunction(depth) ++ key("OR")) { joined(any, Form::Or) }

    rule conjunction(depth: usize) -> Expression<'input>
        = all:(negation(depth) ++ key("AND")) { joined(all, Form::And) }

    rule negation(depth: usize) -> Expression<'input>
        = offset:position!() key("NOT") deeper(depth) e:negation(depth + 1)
            { Expression { offset, form: Form::Not(e.into()) } }
        / left:sum(depth) test:test(depth)? {
            match test {
                Some(test) => Expression { offset: left.offset, form: Form::Test(left.into(), test) },
                None => left,
            }
        }

    rule test(depth: usize) -> Test<'input>
        = c:comparison() right:sum(depth) { Test::Compare(c, right.into()) }
        / negated:not() key("IN") "{" _ set:set() "}" _ { Test::In { negated, set } }
        / negated:not() key("LIKE") regex:string() { Test::Like { negated, regex } }

    rule not() -> bool = key("NOT") { true } / { false }

    rule comparison() -> Comparison
        = token("a comparison", <
              "<=" { Comparison::LessOrEqual }
            / ">=" { Comparison::GreaterOrEqual }
            / ("<>" / "!=") { Comparison::NotEqual }
            / ("==" / "=") { Comparison::Equal }
            / "<" { Comparison::Less }
            / ">" { Comparison::Greater }
          >)

    rule set() -> Set
        = low:signed() ".." _ high:signed()?
            { Set::Range(Bound::Included(low), high.map_or(Bound::Unbounded, Bound::Included)) }
        / ".." _ high:signed() { Set::Range(Bound::Unbounded, Bound::Included(high)) }
        / all:(signed() ++ comma()) { Set::Numbers(all) }
        / all:(string() ++ comma()) { Set::Texts(all) }

    rule sum(depth: usize) -> Expression<'input>
        = first:product(depth) rest:(o:sign() e:product(depth) { (o, e) })* { arithmetic(first, rest) }

    rule product(depth: usize) -> Expression<'input>
        = first:operand(depth) rest:(o:factor() e:operand(depth) { (o, e) })* { arithmetic(first, rest) }

    rule sign() -> Operator
        = token("an operator", <"+" { Operator::Add } / "-" { Operator::Subtract }>)

    rule factor() -> Operator
        = token("an operator", <
            "*" { Operator::Multiply } / "/" !"*" { Operator::Divide } / "%" { Operator::Remainder }
          >)

    rule operand(depth: usize) -> Expression<'input>
        = "(" _ deeper(depth) e:expression(depth + 1) ")" _ { e }
        / offset:position!() o:quiet!{ sign() } deeper(depth) e:operand(depth + 1)
            { arithmetic(Expression { offset, form: Form::Number(Number::Whole(0)) }, vec![(o, e)]) }
        / offset:position!() form:(
              n:name() { Form::Attribute(n) }
            / n:number() { Form::Number(n) }
            / s:string() { Form::Text(s) }
          ) { Expression { offset, form } }

    rule deeper(depth: usize) = {? if depth < MAX_NESTING { Ok(()) } else { Err(TOO_DEEP) } }

    // Tokens

    rule token<T>(description: &'static str, body: rule<T>) -> T
        = t:quiet!{ body() } _ { t } / expected!(description)

    rule key(keyword: &'static str)
        = token(keyword, <w:word() {? w.eq_ignore_ascii_case(keyword).then_some(()).ok_or("") }>)

    rule names() -> Vec<Name<'input>> = name() ++ comma()

    rule name() -> Name<'input>
        = offset:position!() text:token(NAME, <
              "`" t:$([^ '`']+) "`" { t }
            / w:word() {? if is_keyword(w) { Err("") } else { Ok(w) } }
          >) { Name { text, offset } }

    rule word() -> &'input str
        = $(['a'..='z' | 'A'..='Z' | '_'] ['a'..='z' | 'A'..='Z' | '_' | '0'..='9']*)

    rule string() -> String
        = token("a string", <"'" s:$(([^ '\''] / "''")*) "'" { s.replace("''", "'") }>)

    rule signed() -> Number = quiet!{ "-" } _ n:number() { n.negated() } / number()

    rule number() -> Number
        = token("a number", <
            n:$((digits()? "." digits() / digits()) (['e' | 'E'] ['+' | '-']? digits())?)
                {? n.parse().map(Number::Whole).or_else(|_| n.parse().map(Number::Real)).or(Err("")) }
          >)

    rule count() -> i64
        = token("a whole number below 2^63", <n:$(digits()) !"." {? n.parse().or(Err("")) }>)

    rule digits() = ['0'..='9']+
    rule comma() = "," _
    rule terminator() = quiet!{ (";" _)* }
    rule end() = quiet!{ ![_] } / expected!("the end of the text")

    rule _ = quiet!{ (
          [c if c.is_whitespace() || c == '\u{feff}']
        / "--" [^ '\n' | '\r']*
        / "/*" (!"*/" [_])* "*/"
      )* }
}}
