//! Task lists as people save them.

use subagents::backlog::{Task, TaskList};

fn read(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Task>, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    TaskList::read(folder.path().join(name)).map(|list| list.tasks().to_vec()).map_err(|error| error.to_string())
}

fn read_folder(files: &[(&str, &str)]) -> Result<Vec<Task>, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("done.md")).unwrap();
    for (name, content) in files {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    TaskList::read(folder.path()).map(|list| list.tasks().to_vec()).map_err(|error| error.to_string())
}

fn names(tasks: &[Task]) -> Vec<&str> {
    tasks.iter().map(|task| task.name.as_str()).collect()
}

#[track_caller]
fn assert_refused(read: Result<Vec<Task>, String>, why: &str) {
    assert!(read.as_ref().is_err_and(|error| error.contains(why)), "{why:?} is not in {read:?}");
}

#[test]
fn a_checklist_gives_the_same_tasks_however_it_is_saved() {
    let clean = "- [ ] Add the Oxford comma to every list\n  Keep the old name.\n  - [ ] in dates\n- [x] Done\n- [ ] Café's menu\n";
    let expected = [
        Task::new("add-the-oxford-comma-to", "Add the Oxford comma to every list\nKeep the old name.\n- [ ] in dates"),
        Task::new("cafés-menu", "Café's menu"),
    ];
    let variants = [
        clean.to_owned(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        format!("# Tonight\n\nSome words, and [a link](x).\n- [text](y)\n\n{clean}\n## Later\nNothing."),
        format!("```\n- [ ] an example\n```\n<!--\n- [ ] not now\n-->\n{clean}"),
        format!("\n{clean}").replace("\n- [", "\n* [").replace("[x]", "[X]"),
        format!("\n{clean}").replace("\n- [ ]", "\n1. []"),
        format!("- Group\n{clean}").replace('\n', "\n    "),
        clean.replace("\n  ", "\n\t").replace('\n', "  \n").replace("\n- ", "\n\n- "),
        clean.trim_end().to_owned(),
    ];
    for variant in variants {
        assert_eq!(read("TODO.MD", &variant).unwrap(), expected, "{variant:?}");
        assert_eq!(TaskList::from_reader(variant.as_bytes()).unwrap().tasks(), expected);
    }
}

#[test]
fn items_that_begin_alike_get_names_that_checking_one_does_not_change() {
    let list = "- [ ] Add a test for the parser\n- [ ] Add a test for the lexer\n- [ ] Add a test for the lexer\n  again\n- [ ] !!!";
    let all = ["add-a-test-for-the", "add-a-test-for-the-lexer", "add-a-test-for-the-lexer-2", "task"];
    assert_eq!(names(&read("a.md", list).unwrap()), all);
    assert_eq!(names(&read("a.md", list.replacen("[ ]", "[x]", 1)).unwrap()), all[1..]);
    assert_eq!(names(&read("a.md", "- [x] Parent\n  - [ ] Left over").unwrap()), ["left-over"]);
    assert_eq!(read("a.md", "- [x] All done").unwrap(), []);
}

#[test]
fn json_gives_the_same_tasks_as_a_list_or_as_lines() {
    let first = r#"{"number": 7, "title": "Dates", "body": null, "after": [12], "labels": []}"#;
    let second = r#"{"Name": "12", "number": 1, "Title": " Comma ", "body": "One\r\nTwo", "agent": "writer"}"#;
    let expected = [Task::new("12", "Comma\n\nOne\nTwo").agent("writer"), Task::new("7", "Dates").after("12")];
    for text in [format!("[{first},\n{second}]"), format!("\u{feff}{first}\r\n\r\n{second}\r\n")] {
        assert_eq!(read("issues.txt", text).unwrap(), expected);
    }
    let lines: Vec<String> = expected.iter().map(|task| serde_json::to_string(task).unwrap()).collect();
    assert_eq!(read("again.jsonl", lines.join("\n")).unwrap(), expected);
}

#[test]
fn a_folder_has_a_task_in_each_markdown_or_text_file() {
    let tasks = read_folder(&[
        ("a.md", "\u{feff}---\r\nAfter: [1.10, B.TXT]\r\nagent: writer\r\nlabels: {{odd\r\n---\r\n# Third\r\n"),
        ("B.TXT", "---\nafter:\n- 1.10\ntitle: Fix: the second\n---\n\nMore."),
        ("1.10.md", "First"),
        ("c.md", "---\nafter: a, 1.10\n---\nLast"),
        (".hidden.md", "No"),
        ("a.md~", "No"),
        ("picture.png", "No"),
    ]);
    let expected = [
        Task::new("1.10", "First"),
        Task::new("B", "Fix: the second\n\nMore.").after("1.10"),
        Task::new("a", "# Third").after("1.10").after("B").agent("writer"),
        Task::new("c", "Last").after("a").after("1.10"),
    ];
    assert_eq!(tasks.unwrap(), expected);
}

#[test]
fn a_bad_list_is_refused_with_its_cause() {
    assert_refused(read("a.md", "Fix this\nFix that"), "no `- [ ]` item");
    assert_refused(read("a.md", "- [ ] One\n- [ ] One"), "lines 1 and 2 are the same task");
    assert_refused(read("a.md", "- [ ] One\n```\n- [ ] Two"), "line 2");
    assert_refused(read("a.md", b"\xff\xfe-\0 \0"), "UTF-8");
    assert_refused(read("a.json", "[{\"title\": \"a\"},\n{"), "line 2");
    assert_refused(read("a.json", r#"[{"title": "a"}, {"number": 2}]"#), "task 2: it has no `title`");
    assert_refused(
        read("a.json", r#"{"name": "a", "title": "x"} {"name": "A", "title": "y"}"#),
        "two tasks have the name",
    );
    assert_refused(read("a.json", r#"{"name": "a\nb", "title": "x"}"#), "control character");
    assert_refused(read("a.json", r#"{"title": "x", "after": {}}"#), "`after` must be");
    assert_refused(read("a.json", "{\"title\": \"x\"}\n".repeat(10_001)), "more than 10000 tasks");
    assert_refused(
        TaskList::from_reader(std::io::repeat(b' ')).map(|_| Vec::new()).map_err(|e| e.to_string()),
        "64 MiB",
    );
    assert_refused(read_folder(&[]), "no Markdown or text file");
    assert_refused(read_folder(&[("a.md", " \n")]), "\"a\" has no text");
    assert_refused(read_folder(&[("a.md", "x"), ("a.txt", "y")]), "two tasks have the name");
    assert_refused(read_folder(&[("a.md", "---\nafter: b\nx")]), "no closing `---`");
    assert_refused(read_folder(&[("a.md", "---\nafter: #12\n---\nx")]), "starts with `#`");
    let cycle =
        [("a.md", "---\nafter: b\n---\nx"), ("b.md", "---\nafter: c\n---\nx"), ("c.md", "---\nafter: b\n---\nx")];
    assert_refused(read_folder(&cycle), "cycle through \"b\", \"c\"");
}

#[test]
fn the_longest_chain_is_put_in_order() {
    let tasks = (0..10_000).map(|n| Task::new(n.to_string(), "x").after((n + 1).to_string()));
    assert_eq!(TaskList::new(tasks).unwrap().tasks()[0].name, "9999");
}
