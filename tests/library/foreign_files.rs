//! Agent files in the shapes that other harnesses document. The samples are in `tests/fixtures/agents`.

use std::fs;

use subagents::{files::*, *};

use crate::rig::*;

fn sample(name: &str) -> Folder {
    let path = format!("{}/tests/fixtures/agents/{name}", env!("CARGO_MANIFEST_DIR"));
    let text = fs::read_to_string(&path).unwrap();
    let folder = parse([(name, &text)]);
    for saved in [text.replace('\n', "\r\n"), format!("\u{feff}\n{text}\n\n")] {
        assert_eq!(parse([(name, saved)]).agents()[0].spec(), folder.agents()[0].spec());
    }
    folder
}

fn markdown(keys: &str) -> (&'static str, String) {
    ("a.md", format!("---\ndescription: Does whatever the test says\n{keys}\n---\nDo it.\n"))
}

fn rulings<const N: usize>(spec: &AgentSpec, tools: [&str; N]) -> [Permission; N] {
    tools.map(
        |tool| if spec.get_tools().contains(tool) { spec.get_permissions().decide(tool) } else { Permission::Deny },
    )
}

#[test]
fn opencodes_switches_and_rules_hold() {
    use Permission::*;
    let folder = sample("opencode.md");
    let spec = folder.agents()[0].spec();
    assert_eq!(
        rulings(spec, ["Read", "Write", "Edit", "Bash", "WebFetch", "mcp__tracker__close"]),
        [Allow, Deny, Deny, Ask, Deny, Deny]
    );
    assert!(spec.names_tool("Read") && spec.get_max_steps() == Some(12));
    says(format!("{:?}", folder.problems()), &["temperature"]);

    let folder = sample("opencode-2.md");
    let spec = folder.agents()[0].spec();
    assert_eq!(rulings(spec, ["Grep", "Edit", "Bash"]), [Allow, Deny, Deny]);
    assert_eq!((spec.get_model(), spec.get_effort()), (Some("anthropic/claude-sonnet-4-5"), Some("high")));

    for only_read in ["tools: {'*': false, read: true}", "permission: {'*': deny, read: allow}"] {
        assert_eq!(
            rulings(parse([markdown(only_read)]).agents()[0].spec(), ["Read", "Grep", "Bash"]),
            [Allow, Deny, Deny]
        );
    }
    assert!(parse([markdown("disable: true")]).agents().is_empty());
}

#[test]
fn geminis_and_copilots_tools_get_our_names() {
    let folder = sample("gemini.md");
    let file = &folder.agents()[0];
    assert_eq!(file.named_tools().collect::<Vec<_>>(), ["Bash", "Grep", "Read", "mcp__tracker__*"]);
    assert_eq!(*file.spec(), file.spec().clone().timeout(secs(300)).max_steps(10));

    let folder = sample("planner.agent.md");
    let file = &folder.agents()[0];
    assert_eq!((file.spec().name(), file.spec().get_model()), ("planner", Some("Claude Sonnet 4.5 (copilot)")));
    assert_eq!(file.named_tools().collect::<Vec<_>>(), ["Glob", "Grep", "Read", "mcp__tracker__list"]);
    assert_eq!(folder.problems(), []);
    assert!(
        !parse([markdown("tools: search")]).agents()[0].spec().get_tools().contains("Grep"),
        "it may be a host's own"
    );
}

#[test]
fn codexs_tables_load_and_its_restrictions_are_reported() {
    let folder = sample("codex.toml");
    let spec = folder.agents()[0].spec();
    assert_eq!((spec.get_effort(), rulings(spec, ["web_search"])), (Some("high"), [Permission::Deny]));
    says(format!("{:?}", folder.problems()), &["`permissions`: this restriction cannot be enforced", "--mcp-config"]);
}

#[test]
fn claude_codes_keys_mean_what_they_do_there() {
    let folder = sample("claude.md");
    let spec = folder.agents()[0].spec();
    says(spec.description(), &["Examples:", "user: \"Look", "assistant: \"I", "</example>"]);
    assert_eq!(rulings(spec, ["mcp__tracker__close", "mcp__trackers__close"]), [Permission::Deny, Permission::Allow]);
    assert_eq!((spec.get_model(), spec.get_effort(), folder.problems()), (Some("sonnet[1m]"), Some("low"), &[][..]));

    let echo = ("echo.md", markdown("").1);
    let folder = parse([markdown("tools: Agent(echo, Explore, a), Read"), echo.clone()]);
    let expected = spec_named_a().tools(["Agent(echo, Explore, a)", "Read"]).toolset(ToolSet::Manager);
    assert_eq!(*folder.agents()[0].spec(), expected.member(folder.agents()[1].spec().clone()));
    says(format!("{:?}", folder.problems()), &["Explore", "loop"]);
    let none_left = parse([markdown("tools: Agent(Explore)"), echo]);
    assert_eq!(*none_left.agents()[0].spec(), spec_named_a().tools(["Agent(Explore)"]));
}

fn spec_named_a() -> AgentSpec {
    spec("a").instructions("Do it.")
}

#[test]
fn a_members_description_is_measured_by_its_width() {
    let loaded = |description: &str| {
        parse([markdown("subagents: b"), ("b.toml", format!("description = '{description}'"))]).agents().len()
    };
    assert_eq!([loaded("コードを読んで誤りを探す"), loaded("Finds errors")], [2, 1]);
}

#[test]
fn each_name_of_a_tool_is_mapped_and_takes_no_other_away() {
    let folder = parse([markdown("tools: {glob: true, list: false}")]);
    assert_eq!(rulings(folder.agents()[0].spec(), ["Glob", "list"]), [Permission::Allow, Permission::Deny]);
    let folder = parse([("a.agent.md", markdown("tools: [terminalCommand]").1)]);
    assert!(folder.agents()[0].spec().get_tools().contains("Bash"));
}

#[test]
fn a_plugins_skills_and_commands_are_no_agents_and_an_earlier_folder_wins() {
    let top = tempfile::tempdir().unwrap();
    for file in [
        "plugin/agents/review.md",
        "plugin/commands/review.md",
        "plugin/skills/pdf/SKILL.md",
        "own/commands/wc.md",
        "own/review.md",
    ] {
        let path = top.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, markdown("").1).unwrap();
    }
    let folder = load_all(["plugin", "own"].map(|name| top.path().join(name))).unwrap();
    let paths: Vec<_> =
        folder.agents().iter().map(|file| file.path().strip_prefix(&top).unwrap().to_str().unwrap()).collect();
    assert_eq!((paths, folder.problems()), (vec!["plugin/agents/review.md", "own/commands/wc.md"], &[][..]));
}
