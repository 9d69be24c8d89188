//! The names that a turn saves things under. They are a stored format.
//!
//! A name that a lead chooses has no control character, so control characters set the other parts apart:
//!
//! | Stored name | Stands for |
//! |---|---|
//! | `plan` | what the lead named `plan` |
//! | `plan<tab>2<tab>inner` | the name `inner`, in try 2 of the step `plan`, or in round 2 of the loop `plan` |
//! | `plan<tab>pause 2` | the pause after try 2 |
//! | `<tab>signal paid` | the first wait for the signal `paid` |
//! | `publish<newline>1` | the second wait of this name, after the first was dropped or had its signal |
//! | `<tab>12.3` | an ask in place |

use std::collections::BTreeMap;

use crate::{Error, Result, Text, text::quote};

const MAX_BYTES: usize = 200;

/// Refuses a name that a lead or a sender may not choose. `what` says what it was to name.
pub(crate) fn check(name: &str, what: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_BYTES || name.contains(char::is_control) {
        let rule = format!("needs 1 to {MAX_BYTES} bytes, with no control character");
        return Err(Error::invalid(format!("{} cannot name {what}, which {rule}", quote(name))));
    }
    Ok(())
}

/// What the names in one try of a step, or in one round of a loop, begin with.
pub(crate) fn scope(name: &str, number: u64) -> String {
    format!("{name}\t{number}\t")
}

/// The scope of the usage that is committed with a step.
pub(crate) fn usage_scope(step: &str) -> Text {
    format!("{step}\t").into()
}

/// The scope of a report that is a step's, where it is not known which step's in `scope`.
pub(crate) fn any_step_in(scope: &str) -> Text {
    format!("{scope}\t").into()
}

pub(crate) fn pause(step: &str, after_try: usize) -> Text {
    format!("{step}\tpause {after_try}").into()
}

pub(crate) fn signal(scope: &str, signal: &str) -> Text {
    format!("{scope}\tsignal {signal}").into()
}

/// The name of a wait that has this many waits of the same name before it.
pub(crate) fn numbered(name: &Text, earlier: usize) -> Text {
    if earlier == 0 { name.clone() } else { format!("{name}\n{earlier}").into() }
}

/// `run_start` is the position of the record that started the run, and `number` tells that run's asks apart.
pub(crate) fn in_place(run_start: u64, number: u64) -> Text {
    format!("\t{run_start}.{number}").into()
}

/// Whether `name` belongs to a try of the step `outer`, or to a round of the loop `outer`.
pub(crate) fn is_inside(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.starts_with('\t'))
}

/// Whether the innermost try or round around `name` is around `other` too. A pause counts as inside its step.
pub(crate) fn has_in_its_scope(name: &str, other: &str) -> bool {
    let scope = name.rsplit_once('\t').map_or("", |(scope, _)| scope.trim_end_matches('\t'));
    scope.is_empty() || is_inside(other, scope)
}

/// Each start of the name that could be the name of a step or a loop around it.
pub(crate) fn outer_names(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('\t').filter_map(|(place, _)| name.get(..place))
}

/// The keys of the map that are inside `outer`.
pub(crate) fn inside<T>(map: &BTreeMap<Text, T>, outer: &str) -> Vec<Text> {
    let first: Text = format!("{outer}\t").into();
    map.range(first..).map(|(name, _)| name).take_while(|name| is_inside(name, outer)).cloned().collect()
}

pub(crate) fn remove_inside<T>(map: &mut BTreeMap<Text, T>, outer: &str) {
    for name in inside(map, outer) {
        map.remove(&name);
    }
}

/// The `name` of an [`Event`](crate::lifecycle::Event) as people are shown it, such as `research/3/plan` for the step `plan`
/// in round 3 of the loop `research`.
pub fn shown(name: &str) -> String {
    let parts: Vec<&str> = name.split('\t').filter(|part| !part.is_empty()).collect();
    parts.join("/").replace('\n', " #")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_names_stay_as_they_are() {
        assert_eq!(in_place(12, 3), "\t12.3");
        assert_eq!(pause("plan", 2), "plan\tpause 2");
        assert_eq!(numbered(&"publish".into(), 0), "publish");
        let second_signal = numbered(&signal(&scope("chat", 7), "paid"), 1);
        assert_eq!(second_signal, "chat\t7\t\tsignal paid\n1");
        assert_eq!(shown(&second_signal), "chat/7/signal paid #1");
    }

    #[test]
    fn only_the_names_inside_go() {
        let mut map = BTreeMap::from(["a", "a\t0\tb", "a\tpause 0", "a\n1", "a b", "ab"].map(|name| (name.into(), ())));
        remove_inside(&mut map, "a");
        assert_eq!(Vec::from_iter(map.keys().map(Text::as_str)), ["a", "a\n1", "a b", "ab"]);
    }
}
