//! The reference names every command, flag, key and JSON field.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use serde_json::Value;
use subagents::{
    AgentSpec, Envelope, MemoryStore, QueueReason, Runtime, Spawn, Status, StopReason, ToolSet, Turn, files,
    lifecycle::Event, observe::FindingKind, tools::Toolbox,
};
use walkdir::WalkDir;

use crate::project::Project;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn page(name: &str) -> String {
    fs::read_to_string(in_repository("docs").join(name)).unwrap()
}

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = WalkDir::new(in_repository(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

/// The runs of letters, digits, `_` and `-` in a text.
fn words(text: &str) -> BTreeSet<String> {
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    runs.filter(|run| !run.is_empty()).map(String::from).collect()
}

fn words_in_source(folder: &str) -> BTreeSet<String> {
    files_in(folder, "rs").iter().flat_map(|path| words(&fs::read_to_string(path).unwrap())).collect()
}

/// The lines of a page that are outside its fenced blocks. An example does not count as an explanation.
fn prose(page: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut is_fenced = false;
    for line in page.lines() {
        if line.trim_start().starts_with("```") {
            is_fenced = !is_fenced;
        } else if !is_fenced {
            lines.push(line);
        }
    }
    lines
}

/// Everything that the prose of a page has between backticks.
fn code_spans(page: &str) -> BTreeSet<String> {
    prose(page).join(" ").split('`').skip(1).step_by(2).map(String::from).collect()
}

#[track_caller]
fn assert_explains(page_name: &str, names: &BTreeSet<String>) {
    assert!(!names.is_empty(), "the test found nothing to look for in {page_name}");
    let explained = code_spans(&page(page_name));
    let missing: Vec<&String> = names.difference(&explained).collect();
    assert!(missing.is_empty(), "docs/{page_name} does not explain {missing:?}");
}

fn long_flags(text: &str) -> BTreeSet<String> {
    let is_flag = |word: &String| word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic));
    words(text).into_iter().filter(is_flag).collect()
}

#[test]
fn the_command_line_page_has_exactly_the_commands_and_flags_of_the_help() {
    let project = Project::new();
    let reference = page("reference/cli.md");
    let help = project.run("--help").out;
    let (_, listing) = help.split_once("Commands:\n").unwrap();

    let mut flags = long_flags(&help);
    for line in listing.lines().take_while(|line| !line.is_empty()) {
        let command = line.split_whitespace().next().unwrap();
        assert!(reference.contains(&format!("### `{command}`\n")), "cli.md has no section on `{command}`");
        flags.extend(long_flags(&project.run(&format!("help {command}")).out));
    }
    let explained = long_flags(&prose(&reference).join("\n"));
    assert_eq!(Vec::from_iter(flags.difference(&explained)), [""; 0], "cli.md lacks these flags");
    assert_eq!(Vec::from_iter(long_flags(&reference).difference(&flags)), [""; 0], "these flags do not exist");
}

/// The reader has no public list of its keys, so the test offers it every word of its own source as a key.
#[test]
fn every_key_of_an_agent_file_is_explained() {
    let plain = |key: &str| key.to_lowercase().replace(['_', '-'], "");
    let explained: BTreeSet<String> = code_spans(&page("reference/agent-files.md")).iter().map(|s| plain(s)).collect();

    let mut accepted = BTreeSet::new();
    for word in words_in_source("src/spec/files") {
        if !word.starts_with(char::is_alphabetic) {
            continue;
        }
        // Copilot's files take every key of the others, and one more.
        let folder = files::parse([("probe.agent.md", format!("---\n{word}: x\n---\n"))]);
        if !folder.problems().iter().any(|problem| problem.message.contains("this key is not known")) {
            accepted.insert(plain(&word));
        }
    }
    assert!(accepted.contains("description"));
    assert_eq!(Vec::from_iter(accepted.difference(&explained)), [""; 0], "agent-files.md lacks these keys");
}

#[test]
fn every_variable_of_ours_is_explained() {
    let mut variables = words_in_source("src");
    variables.retain(|word| word.starts_with("SUBAGENTS_") && word != "SUBAGENTS_");
    assert_explains("reference/environment.md", &variables);
}

#[test]
fn every_feature_and_metric_is_explained() {
    let manifest: toml::Table = fs::read_to_string(in_repository("Cargo.toml")).unwrap().parse().unwrap();
    let features = manifest["features"].as_table().unwrap().keys().filter(|name| *name != "default");
    assert_explains("reference/features.md", &features.cloned().collect());

    let metrics = words_in_source("src/runtime").into_iter().filter(|word| word.starts_with("subagents_"));
    assert_explains("reference/features.md", &metrics.collect());
}

fn add_field_names(value: &Value, names: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                names.insert(name.clone());
                // The keys of labels are the user's own, and a spec's fields have a page of their own.
                if name != "labels" && name != "spec" {
                    add_field_names(field, names);
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                add_field_names(item, names);
            }
        }
        _ => {}
    }
}

#[test]
fn every_field_that_the_commands_print_is_explained() {
    let project = Project::new().with_repository();
    let commands = [
        "agents",
        "run work one fail --root job --label user=42 --worktree --timeout 5m --budget-usd 1",
        "retry job",
        "send job/one more --wait",
        "send job/one later",
        "tree",
        "tree job",
        "diagnostics job",
        "report job",
        "diff job/one",
        "cancel job",
        "close job/one",
        "events job --tree",
        "prune --older-than 0s --dry-run",
        "delete job",
        "run work two fail --root tasks --merge --check true",
        "status tasks",
        "merge tasks",
        "events tasks --tree",
    ];
    let mut names = BTreeSet::new();
    for command in commands {
        let ran = project.run(&format!("{command} --json"));
        assert!(!ran.out.is_empty(), "{command}: {ran:?}");
        for value in serde_json::Deserializer::from_str(&ran.out).into_iter() {
            add_field_names(&value.unwrap(), &mut names);
        }
    }
    assert_explains("reference/json.md", &names);
}

/// The names of an enum's variants in JSON. Serde lists them all when it meets one that it does not know.
fn variant_names<T: DeserializeOwned>() -> BTreeSet<String> {
    let error = serde_json::from_str::<T>("\"?\"").err().unwrap().to_string();
    let (_, expected) = error.split_once("expected").unwrap();
    code_spans(expected)
}

#[test]
fn every_event_status_and_reason_is_explained() {
    assert_explains("reference/json.md", &variant_names::<Event>());
    assert_explains("reference/json.md", &variant_names::<FindingKind>());
    assert_explains("reference/statuses.md", &variant_names::<Status>());
    assert_explains("reference/statuses.md", &variant_names::<QueueReason>());
    assert_explains("reference/statuses.md", &variant_names::<StopReason>());
}

#[tokio::test]
async fn every_tool_and_argument_is_explained() {
    let list_tools = async |turn: Turn| {
        let sets = [ToolSet::Manager, ToolSet::Actor, ToolSet::Conversation, ToolSet::Roster, ToolSet::Envelope];
        let tools = Toolbox::new(turn.session(), sets).list();
        // The set `conversation` names a tool after each type, so the page has that tool as a pattern.
        Ok(serde_json::to_string(&tools)?.replace("spawn_lister", "spawn_<agent>"))
    };
    let spec = AgentSpec::new("lister", "Lists the tools that it is offered").envelope(Envelope::new());
    let runtime = Runtime::builder().store(MemoryStore::new()).agent(spec, list_tools).start().await.unwrap();
    let session = runtime.session("tools").await.unwrap();
    let lister = session.delegate(Spawn::new("lister", "")).await.unwrap();

    let mut names = BTreeSet::new();
    for tool in serde_json::from_str::<Vec<Value>>(lister.output().unwrap()).unwrap() {
        names.insert(tool["name"].as_str().unwrap().to_owned());
        names.extend(tool["parameters"]["properties"].as_object().unwrap().keys().cloned());
    }
    assert_explains("reference/tools.md", &names);
}

#[test]
fn the_files_that_the_pages_name_exist() {
    for name in ["reference/guarantees.md", "internals/format.md", "internals/testing.md"] {
        for span in code_spans(&page(name)) {
            let is_path = ["src/", "tests/", "proptests/", "scripts/"].iter().any(|start| span.starts_with(start));
            let path = span.split(' ').next().unwrap();
            assert!(!is_path || in_repository(path).exists(), "docs/{name} names {path}, which does not exist");
        }
    }
}

/// The anchors that GitHub makes of a page's headings.
fn anchors(page: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    for line in prose(page).into_iter().filter(|line| line.starts_with('#')) {
        let mut title = line.trim_start_matches('#').trim().to_lowercase();
        title.retain(|c| c.is_alphanumeric() || " -_".contains(c));
        anchors.insert(title.replace(' ', "-"));
    }
    anchors
}

fn leads_somewhere(from: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { from.to_owned() } else { from.with_file_name(file) };
    if anchor.is_empty() {
        return target.exists();
    }
    fs::read_to_string(target).is_ok_and(|page| anchors(&page).contains(anchor))
}

#[test]
fn every_relative_link_leads_somewhere() {
    let mut pages = files_in("docs", "md");
    pages.push(in_repository("README.md"));

    let mut broken = Vec::new();
    for path in pages {
        let text = prose(&fs::read_to_string(&path).unwrap()).join("\n");
        for rest in text.split("](").skip(1) {
            let (link, _) = rest.split_once(')').unwrap();
            if !link.contains("://") && !leads_somewhere(&path, link) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}
