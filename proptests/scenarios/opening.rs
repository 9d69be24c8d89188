//! Opening a stored root again, with other limits, labels or another spec.

use super::*;
use crate::Labels;

fn with_spec(spec: AgentSpec) -> Open {
    Open { pinned: Some(Pinned::new(spec.into())), ..opening() }
}

#[test]
fn named_limits_go_before_stored_ones_and_those_before_the_defaults() {
    let mut core = Core::new(Limits::new().max_depth(1).max_agents(1));
    let default_limits = Limits::new().max_depth(2).max_agents(2).max_unread(2);
    let open = Open { limits: Limits::new().max_agents(3), default_limits, ..opening() };
    let limits = Limits::new().max_depth(1).max_agents(3).max_unread(2);
    assert_eq!(core.open(open.clone()), Ok(Reply::Opened { limits: limits.into(), seen: None }));
    core.open(open).unwrap();
    core.assert_wrote_nothing();
    assert!(matches!(
        core.open(Open { limits: Limits::new().max_running(0), ..opening() }),
        Err(Error::Invalid { .. })
    ));
}

#[test]
fn named_labels_are_added_to_the_stored_ones() {
    let mut core = Core::default();
    for (key, events) in [("one", vec!["opened", "labelled"]), ("two", vec!["labelled"]), ("one", vec![])] {
        core.open(Open { labels: Labels::new().with(key, "yes"), ..opening() }).unwrap();
        assert_eq!(core.events, events);
    }
    assert_eq!(core.state[Index::ROOT].labels(), Some(&Labels::new().with("one", "yes").with("two", "yes")));
}

#[test]
fn a_root_takes_a_new_version_only_when_asked_to_and_never_another_type() {
    let newer = spec("root").instructions("Be brief");
    let mut core = Core::default();
    core.open(with_spec(spec("root"))).unwrap();
    for (upgrade, events) in [(false, vec![]), (true, vec!["upgraded"]), (true, vec![])] {
        core.open(Open { upgrade, ..with_spec(newer.clone()) }).unwrap();
        assert_eq!(core.events, events);
    }
    let error = core.open(with_spec(spec("other"))).unwrap_err();
    assert!(error.to_string().contains("created as a `root`, not a `other`"), "{error}");
    assert!(Core::new(Limits::new()).open(with_spec(newer)).is_err());
}

#[test]
fn opening_with_nothing_allowed_to_start_ends_only_what_is_queued() {
    let (mut core, [running, queued]) = Core::with(["a", "a"]);
    core.start("a");
    core.open(Open { detach_queued: true, ..opening() }).unwrap();
    assert_eq!([running, queued].map(|id| core.status(id)), [Status::Running, Status::Detached]);

    let mut core = Core::default();
    core.open(with_spec(spec("root"))).unwrap();
    core.ok(Host, Verb::Tell("task".into()));
    core.open(Open { detach_queued: true, ..opening() }).unwrap();
    assert_eq!(core.status(core.root()), Status::Cancelled, "a root must stay usable");
}
