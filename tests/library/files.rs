//! Agent files, as people write and save them.

use std::{collections::BTreeSet, fs, path::PathBuf};

use serde_json::{Value, json};
use subagents::{files::*, *};

use crate::rig::*;

const DESCRIPTION: &str = "description: Does whatever the test says";

fn markdown(keys: &str) -> Folder {
    parse([("a.md", format!("---\n{DESCRIPTION}\n{keys}\n---\nDo it.\n"))])
}

/// Other people's files are not in this repository. The folder's `expected.json` is a list with the keys that are read below.
#[test]
#[ignore = "needs a folder of agent files in SUBAGENTS_TEST_AGENT_FILES"]
fn real_files_load_as_expected_however_they_were_saved() {
    let corpus = PathBuf::from(std::env::var("SUBAGENTS_TEST_AGENT_FILES").unwrap());
    let expected = fs::read_to_string(corpus.join("expected.json")).unwrap();
    let expected: Vec<Value> = serde_json::from_str(&expected).unwrap();
    let path_of = |expected: &Value| corpus.join(expected["file"].as_str().unwrap());
    let folders: BTreeSet<PathBuf> = expected.iter().map(|file| path_of(file).parent().unwrap().into()).collect();
    let found: usize = folders.iter().map(|folder| load(folder).unwrap().agents().len()).sum();
    assert!(found > 0);
    assert_eq!(found, expected.len(), "each file of those folders must be listed");
    for expected in expected {
        let path = path_of(&expected);
        let folder = load(path.parent().unwrap()).unwrap();
        let file = folder
            .agents()
            .iter()
            .find(|file| file.path() == path)
            .unwrap_or_else(|| panic!("{:?}", folder.problems()));
        let spec = file.spec();
        assert_eq!(
            json!([spec.name(), file.tools(), spec.get_model()]),
            json!([expected["name"], expected["tools"], expected["model"]])
        );
        assert!(spec.description().starts_with(expected["description_starts"].as_str().unwrap()), "{path:?}");
        assert!(spec.get_instructions().starts_with(expected["instructions_start"].as_str().unwrap()), "{path:?}");

        let text = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
        for saved in
            [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), format!("\n\n{text}\n\n"), text.trim_end().into()]
        {
            assert_eq!(parse([(&path, saved)]).agents()[0].spec().version(), spec.version(), "{path:?}");
        }
    }
}

#[test]
fn no_tools_key_means_all_and_an_empty_list_means_none() {
    let tools = |keys: &str| markdown(keys).agents()[0].spec().get_tools().clone();
    assert_eq!([tools(""), tools("tools: []"), tools("tools: *")], [Tools::all(), Tools::none(), Tools::all()]);
    for keys in [
        "tools: Read, Grep",
        "Tools: [Read, 'Grep']",
        "tools:\n  - Read\n  - Grep",
        "tools:\n- Read\n- Grep",
        "allowed-tools:Read,Grep,",
    ] {
        assert_eq!(tools(keys), Tools::only(["Read", "Grep"]), "{keys}");
    }
}

#[test]
fn a_tools_line_that_cannot_be_understood_refuses_the_file() {
    for line in [
        "tools: [Read, Grep",
        "tools: {read: perhaps}",
        "tools:",
        "tools Read",
        "tools = Read",
        "tools: Read Grep",
        "  tools: Read",
        "tools: 5",
    ] {
        let folder = markdown(line);
        assert!(folder.agents().is_empty(), "{line}");
        assert!(folder.problems()[0].to_string().starts_with("a.md:3: "), "{}", folder.problems()[0]);
    }
}

#[test]
fn a_restriction_that_cannot_be_enforced_gets_a_warning() {
    for keys in ["sandbox_mode: read-only", "permissionMode: plan", "tools: Read, Bash(git:*)", "tols: Read"] {
        let folder = markdown(keys);
        assert_eq!(
            (folder.agents().len(), folder.problems()[0].line, folder.problems()[0].is_error),
            (1, 3, false),
            "{keys}"
        );
    }
    assert_eq!(
        markdown("tools: Read, Bash(git:*)").agents()[0].spec().get_tools(),
        &Tools::only(["Read", "Bash(git:*)"])
    );
    assert_eq!(markdown("color: red").problems(), []);
}

#[test]
fn our_own_keys_make_the_same_spec_in_both_formats() {
    let toml = r#"
        description = "Does whatever the test says"
        developer_instructions = "Do it."
        timeout = "30s"
        on_crash = "Resume"
        retry = 3
        max_steps = 5
        subagents = ["b"]
        permissions = { deny = ["Bash"] }
        limits = { max_running = 2 }
    "#;
    let yaml = "timeout: 30s\non_crash: resume\nretry: 3\nmaxTurns: 5\nsubagents: b\ndisallowedTools: Bash\nlimits:\n  max_running: 2";
    let expected = spec("a")
        .instructions("Do it.")
        .timeout(secs(30))
        .on_crash(OnCrash::Resume)
        .retry(Retry::attempts(3))
        .max_steps(5);
    let expected = expected
        .member(spec("b"))
        .toolset(ToolSet::Manager)
        .permissions(Permissions::new().deny(["Bash"]))
        .limits(Limits::new().max_running(2));
    for lead in [("a.toml", toml.to_owned()), ("a.md", format!("---\n{DESCRIPTION}\n{yaml}\n---\nDo it."))] {
        assert_eq!(parse([lead, ("b.md", format!("---\n{DESCRIPTION}\n---"))]).agents()[0].spec(), &expected);
    }
}

#[test]
fn bad_files_are_reported_by_name_and_line_and_the_others_load() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("sub")).unwrap();
    let agent = |keys: &str| format!("---\n{DESCRIPTION}\n{keys}\n---\n").into_bytes();
    for (name, content) in [
        ("sub/good.MD", agent("")),
        ("README.md", b"---\nNot an agent".to_vec()),
        ("binary.md", vec![0xff, 0xfe, 0]),
        ("broken.toml", b"name = 'x'\ncommand = [".to_vec()),
        ("huge.md", vec![b'a'; 2 << 20]),
        ("loop.md", agent("subagents: loop")),
        ("one.md", agent("name: twin")),
        ("sub/two.md", agent("name: twin")),
        ("time.md", agent("timeout: 30")),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let loaded = load(folder.path()).unwrap();
    assert_eq!(loaded.agents().iter().map(|file| file.spec().name()).collect::<Vec<_>>(), ["good"]);
    let expected = [
        ["binary.md:1", "UTF-8"],
        ["broken.toml:2", "TOML"],
        ["huge.md:1", "1 MiB"],
        ["loop.md:3", "loop"],
        ["one.md:3", "two.md"],
        ["time.md:3", "unit"],
    ];
    assert_eq!(loaded.problems().len(), expected.len());
    for (problem, parts) in loaded.problems().iter().zip(expected) {
        says(problem, &parts);
    }
}
