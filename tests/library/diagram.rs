//! The table is the contract, and the docs' diagram is made from it.

use subagents::Status;

#[test]
fn the_table_is_as_documented() {
    let row =
        |from: Status| format!("{from}:{}", from.successors().iter().map(|to| format!(" {to}")).collect::<String>());
    assert_eq!(
        Status::ALL.map(row),
        [
            "queued: running failed timed_out cancelled detached closed",
            "running: queued completed failed timed_out cancelled detached",
            "completed: queued running closed",
            "failed: queued running closed",
            "timed_out: queued running closed",
            "cancelled: queued running closed",
            "detached:",
            "closed:",
        ]
    );
    assert!(Status::ALL.into_iter().filter(|status| status.is_terminal()).eq(Status::TERMINAL));
    assert!(!Status::Running.can_become(Status::Closed));
}

#[test]
fn the_docs_have_the_diagram_of_the_table() {
    let edges: String = Status::transitions().map(|(from, to)| format!("    {from} --> {to}\n")).collect();
    let diagram = format!("```mermaid\nstateDiagram-v2\n    [*] --> queued\n{edges}```\n");
    assert!(
        include_str!("../../docs/reference/statuses.md").contains(&diagram),
        "put this in docs/reference/statuses.md:\n{diagram}"
    );
}
