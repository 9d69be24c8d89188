//! `narrow` and permissions, against what their patterns mean for each name.

use proptest::prelude::*;

use super::cases;
use crate::{Access, Permission, Permissions, Tools, narrow};

fn patterns() -> impl Strategy<Value = Vec<String>> {
    let pattern = prop::sample::select(["*", "a", "a*", "ab", "ab*", "aba", "b", "b*"].map(String::from).to_vec());
    prop::collection::vec(pattern, 0..3)
}

/// Each pattern's own name, and one that only a prefix can match.
const NAMES: [&str; 9] = ["a", "ab", "aba", "b", "x", "ax", "abx", "abax", "bx"];

/// How closely the best of the patterns fits.
fn fit(patterns: &[String], name: &str) -> Option<usize> {
    let by_prefix = (0..=name.len()).rev().find(|&length| patterns.contains(&format!("{}*", &name[..length])));
    patterns.contains(&name.to_owned()).then_some(99).or(by_prefix)
}

#[test]
fn narrow_gives_exactly_what_all_three_have() {
    let result = cases(1000).run(&[patterns(), patterns(), patterns()], |sets| {
        let [asked, ceiling, held] = sets.clone().map(Tools::only);
        let got = narrow(&asked, &ceiling, &held);
        let expected = NAMES.map(|name| sets.iter().all(|set| fit(set, name).is_some()));
        prop_assert_eq!(NAMES.map(|name| got.contains(name)), expected);
        prop_assert_eq!((got.is_all(), got.is_empty()), (!expected.contains(&false), !expected.contains(&true)));
        Ok(())
    });
    result.unwrap();
}

#[test]
fn the_strictest_ancestor_decides_and_a_child_that_would_ask_is_refused() {
    let level = [patterns(), patterns(), patterns(), patterns()];
    let result = cases(1000).run(&prop::collection::vec(level, 1..3), |levels| {
        let access = levels.iter().fold(Access::full(), |access, [tools, allow, ask, deny]| {
            access.for_child(&Tools::only(tools), &Permissions::new().allow(allow).ask(ask).deny(deny))
        });
        let ruling = |[tools, allow, ask, deny]: &[Vec<String>; 4], name: &str| match fit(ask, name) {
            _ if fit(tools, name).is_none() || fit(deny, name).is_some() => Permission::Deny,
            Some(ask) if Some(ask) >= fit(allow, name) => Permission::Ask,
            _ => Permission::Allow,
        };
        let expected = NAMES.map(|name| levels.iter().map(|level| ruling(level, name)).max().unwrap());
        prop_assert_eq!(NAMES.map(|name| access.permission(name)), expected);
        prop_assert_eq!(access.check_never_asks("child").is_err(), expected.contains(&Permission::Ask));
        Ok(())
    });
    result.unwrap();
}
