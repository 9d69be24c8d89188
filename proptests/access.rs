//! `narrow` and permissions, against what their patterns mean for each name.

use proptest::prelude::*;

use super::cases;
use crate::{Access, AgentSpec, Permission, Permissions, Tools, narrow, spec::Folders};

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

fn spec(tools: &[&str], permissions: Permissions) -> AgentSpec {
    AgentSpec::new("a", "Has rules").tools(tools.iter().copied()).permissions(permissions)
}

#[test]
fn a_child_holds_only_what_its_parent_holds_and_a_level_without_rules_adds_nothing() {
    let parent = Access::of(&spec(&["Read", "Edit"], Permissions::new().ask(["Edit"])));
    assert_eq!(parent.of_child(&spec(&["*"], Permissions::new())), parent);
    assert_eq!(parent.of_child(&spec(&["Edit", "Bash"], Permissions::new())).tools(), &Tools::only(["Edit"]));
}

#[test]
fn a_tool_with_several_names_is_held_under_any_and_restricted_under_any() {
    let access = Access::of(&spec(&["held", "asked"], Permissions::new().ask(["asked"]).deny(["denied"])));
    assert_eq!(access.permission_by_names(&["unknown", "held"]), Permission::Allow);
    assert_eq!(access.permission_by_names(&["held", "asked"]), Permission::Ask);
    assert_eq!(access.permission_by_names(&["held", "denied"]), Permission::Deny);
    assert_eq!(access.permission_by_names(&["unknown", "other"]), Permission::Deny);
    assert_eq!(access.permission_by_names(&[]), Permission::Deny);
}

#[test]
fn a_program_is_handed_every_levels_rules_and_a_rule_for_each_tool_that_is_not_wholly_held() {
    let parent = Access::of(&spec(&["*"], Permissions::new().deny(["mcp__db"])));
    let child = parent.of_child(&spec(&["Read", "WebFetch(*)", "Bash(git diff:*)"], Permissions::new().ask(["Read"])));
    let rules = child.restrictions(&["Read", "WebFetch", "Bash", "Edit"]);
    assert_eq!(
        rules.iter().map(|rule| (rule.pattern.as_str(), rule.permission)).collect::<Vec<_>>(),
        [
            ("mcp__db", Permission::Deny),
            ("Read", Permission::Ask),
            ("Bash", Permission::Ask),
            ("Edit", Permission::Deny)
        ]
    );
}

/// What becomes of one call of the child. `None` leaves the call to the program's own rules.
fn ruling(parent: Permissions, child: &AgentSpec, tool: &str, subject: &str) -> Option<Permission> {
    let top = std::path::PathBuf::from("/no/such/project");
    let folders = Folders { home: None, working: top.clone(), command: top.clone(), top };
    let access = Access::of(&spec(&["*"], parent)).of_child(child);
    access.permission_for(child.get_permissions(), &[tool], Some(subject), &folders)
}

#[test]
fn only_an_agents_own_rule_grants_a_call_and_any_levels_rule_restricts_it() {
    let none = Permissions::new;
    let allow = || none().allow(["Bash"]);
    let of_bash = |parent, tools, own| ruling(parent, &spec(&[tools], own), "Bash", "ls");
    assert_eq!(of_bash(none(), "*", none()), None);
    assert_eq!(of_bash(allow(), "*", none()), None);
    assert_eq!(of_bash(none(), "*", allow()), Some(Permission::Allow));
    assert_eq!(of_bash(none().ask(["Bash"]), "*", allow()), Some(Permission::Ask));
    assert_eq!(of_bash(none().deny(["Bash"]), "*", none().ask(["Bash"])), Some(Permission::Deny));
    assert_eq!(of_bash(none(), "Read", allow()), Some(Permission::Deny));
}

#[cfg(all(feature = "scoped-rules", unix))]
#[test]
fn a_scope_counts_whether_it_is_in_the_tools_or_in_the_rules() {
    let in_tools = spec(&["Bash(git diff:*)"], Permissions::new());
    assert_eq!(ruling(Permissions::new(), &in_tools, "Bash", "git diff"), None);
    assert_eq!(ruling(Permissions::new(), &in_tools, "Bash", "git push"), Some(Permission::Deny));

    let in_rules = spec(&["*"], Permissions::new().allow(["Bash(git diff:*)"]).ask(["Bash(git push:*)"]));
    let of_line = |line| ruling(Permissions::new(), &in_rules, "Bash", line);
    assert_eq!(of_line("git diff"), Some(Permission::Allow));
    assert_eq!(of_line("git log; git diff"), None);
    assert_eq!(of_line("git push; git diff"), Some(Permission::Ask));
}

#[cfg(all(feature = "scoped-rules", unix))]
#[test]
fn a_file_that_a_command_names_needs_no_grant_but_can_be_denied() {
    let child = spec(&["Bash"], Permissions::new().allow(["Bash(cat:*)"]).deny(["Read(secret.txt)"]));
    assert_eq!(ruling(Permissions::new(), &child, "Bash", "cat notes.txt"), Some(Permission::Allow));
    assert_eq!(ruling(Permissions::new(), &child, "Bash", "cat secret.txt"), Some(Permission::Deny));
}
