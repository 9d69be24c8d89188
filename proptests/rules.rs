//! No spelling of a denied command or path is granted. Each command is also run by a real shell, to show that it does
//! what is denied.

use std::{fs, os::unix::fs::symlink, process::Command};

use proptest::{prelude::*, sample::select};

use super::cases;
use crate::{Access, AgentSpec, Permission, Permissions, Tools, files, narrow, spec::Folders};

/// Has the program `bin/zap`, the secret `conf/.env` with a link to it, and `db/migrations/1.sql`.
struct Project {
    _folder: tempfile::TempDir,
    folders: Folders,
}

impl Project {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let script = "mkdir -p bin conf db/migrations docs; echo SECRET > conf/.env; echo > db/migrations/1.sql
            printf '#!/bin/sh\necho \" $* \" >> %s/ran\n' $PWD > bin/zap; chmod +x bin/zap";
        assert!(Command::new("sh").args(["-c", script]).current_dir(&top).status().unwrap().success());
        symlink("conf/.env", top.join("link")).unwrap();
        symlink("db/migrations", top.join("changes")).unwrap();
        Self {
            _folder: folder,
            folders: Folders { home: Some(top.clone()), working: top.clone(), command: top.clone(), top },
        }
    }

    fn ruling(&self, spec: &AgentSpec, tool: &str, subject: &str) -> Option<Permission> {
        Access::of(spec).permission_for(&spec.permissions, &[tool], Some(subject), &self.folders)
    }

    /// The arguments that `zap` got.
    fn run(&self, line: &str) -> String {
        let top = &self.folders.top;
        let _ = fs::remove_file(top.join("ran"));
        let path = format!("{}/bin:/usr/bin:/bin", top.display());
        Command::new("bash").args(["-c", line]).current_dir(top).env("PATH", path).output().unwrap();
        fs::read_to_string(top.join("ran")).unwrap_or_default()
    }
}

fn with(permissions: Permissions) -> AgentSpec {
    AgentSpec::new("a", "Has rules").permissions(permissions)
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Ways to write one word. `@` is the word, `<` its first letter and `>` the rest.
const WORDS: [&str; 12] = [
    "@",
    "'@'",
    "\"@\"",
    "<''>",
    "<\\>",
    "<\\\n>",
    "$'@'",
    "$(echo @)",
    "`echo @`",
    "\"$(echo @)\"",
    "${unset:-@}",
    "<{>,>}",
];
const PROGRAMS: [&str; 6] = ["zap", "bin/zap", "./bin/../bin/zap", "bin/z?p", "bin/[yz]ap", "\"$PWD\"/bin/zap"];
/// Ways to run a simple command, which is `@`.
const WRAPPINGS: [&str; 9] = [
    "@",
    "X=1 @",
    "env X=1 @",
    "command @",
    "nice -n 5 @",
    "timeout 9 @",
    "echo | xargs @",
    "find bin -name zap -exec @ \\;",
    "@ >/dev/null 2>&1",
];
/// Ways to run any line: `@` is the line, and `%` the line in quotes.
const SETTINGS: [&str; 18] = [
    "@",
    "true; @",
    "true && @",
    "false || @",
    "echo | { @\n}",
    "true\n\n@ # a remark",
    "( @\n)",
    "if true; then @\nfi",
    "for x in 1; do @\ndone",
    "f() { @\n}; f",
    "echo \"$( @\n)\"",
    "cat <( @\n)",
    "cat <<END\n$( @\n)\nEND\n",
    "cat <<END $(@)\nEND\n",
    "bash -c %",
    "eval %",
    "echo % | bash",
    "trap % EXIT",
];

fn spelled(word: &str, way: &str) -> String {
    way.replace('@', word).replace('<', &word[..1]).replace('>', &word[1..])
}

#[test]
fn no_spelling_of_a_denied_command_is_granted() {
    let project = Project::new();
    let program = prop_oneof![
        select(&WORDS[..]).prop_map(|way| spelled("zap", way)),
        select(&PROGRAMS[..]).prop_map(String::from)
    ];
    let arguments =
        (select(&["", "-C . ", "--quiet "][..]), select(&WORDS[..]), select(&["", "x "][..]), select(&WORDS[..]));
    let around = (select(&WRAPPINGS[..]), prop::collection::vec(select(&SETTINGS[..]), 0..3));
    let really_ran = std::cell::Cell::new(0);
    let result = cases(400).run(
        &(program, arguments, around),
        |(program, (option, push, operand, force), (wrapping, settings))| {
            let command = format!("{program} {option}{} {operand}{}", spelled("push", push), spelled("--force", force));
            let mut line = wrapping.replace('@', &command);
            for setting in settings {
                line = if setting.contains('%') {
                    setting.replace('%', &quoted(&line))
                } else {
                    setting.replace('@', &line)
                };
            }
            let arguments = project.run(&line);
            if arguments.contains(" push ") && arguments.contains(" --force ") {
                really_ran.set(really_ran.get() + 1);
                for rule in ["Bash(zap:*)", "Bash(zap push *)", "Bash(zap push --force:*)", "Bash(*--force*)"] {
                    let spec = with(Permissions::new().allow(["Bash"]).deny([rule]));
                    prop_assert_eq!(project.ruling(&spec, "Bash", &line), Some(Permission::Deny), "{} {}", rule, line);
                }
                let harmless = ["true", "false", "echo", "cat", "f"].map(|program| format!("Bash({program}:*)"));
                prop_assert_eq!(
                    project.ruling(&with(Permissions::new().allow(harmless)), "Bash", &line),
                    None,
                    "{}",
                    line
                );
            }
            Ok(())
        },
    );
    result.unwrap();
    assert!(really_ran.get() > 300, "only {} of the lines did what is denied", really_ran.get());
}

#[test]
fn no_spelling_of_a_denied_path_is_granted() {
    let project = Project::new();
    let top = project.folders.top.display().to_string();
    let starts =
        ["", "./", "docs/../", "missing/../", "~/", &format!("{top}/"), &format!("{top}//./")].map(String::from);
    let secrets = ["conf/.env", "conf//.env", "CONF/.Env", "link", "changes/../../conf/.env"];
    let absolute = format!("Read(/{top}/conf/.env)");
    let on_secrets = [
        "Read(.env)",
        "Read(./conf/.env)",
        "Read(/conf/**)",
        "Read(**/.e*)",
        "Read(conf/)",
        "Read(~/conf/*)",
        &absolute,
    ];
    let migrations = ["db/migrations/1.sql", "db/migrations/new/2.sql", "changes/1.sql", "db/Migrations/1.sql"];
    let on_migrations = ["Edit(**/migrations/**)", "Write(db/migrations/*)", "Edit(migrations)", "Edit(*.sql)"];

    let uses = [
        ("Read", "@"),
        ("Grep", "@"),
        ("Write", "@"),
        ("Bash", "cat @"),
        ("Bash", "wc < @"),
        ("Bash", "sh -c 'cp @ x'"),
    ];
    let changes =
        [("Edit", "@"), ("Write", "@"), ("Bash", "echo > @"), ("Bash", "sed -i s/a/b/ @"), ("Bash", "sudo rm @")];
    for (rules, paths, uses) in [(&on_secrets[..], &secrets[..], &uses[..]), (&on_migrations, &migrations, &changes)] {
        let result = cases(500).run(
            &(
                select(rules.iter().map(|rule| rule.to_string()).collect::<Vec<_>>()),
                select(starts.to_vec()),
                select(paths.to_vec()),
                select(uses.to_vec()),
            ),
            |(rule, start, path, (tool, subject))| {
                let spec = with(Permissions::new().allow(["*"]).deny([rule]));
                let subject = subject.replace('@', &format!("{start}{path}"));
                prop_assert_eq!(project.ruling(&spec, tool, &subject), Some(Permission::Deny), "{}", subject);
                prop_assert_eq!(
                    project.ruling(&spec, tool, &subject.replace(path, "docs/a.md")),
                    Some(Permission::Allow)
                );
                Ok(())
            },
        );
        result.unwrap();
    }
    let spec = with(Permissions::new().allow(["*"]).deny(["Read(conf/.env)"]));
    for line in ["cat conf/.e*", "cd conf && cat .env", "cat conf/{.env,x}", "cat \"$f\"", "x --file=conf/.env"] {
        assert_eq!(project.ruling(&spec, "Bash", line), Some(Permission::Deny), "{line}");
    }
}

#[test]
fn everyday_commands_are_not_refused_for_a_rule_about_another() {
    let project = Project::new();
    let denied = ["Bash(git push:*)", "Bash(rm -rf:*)", "Bash(*--force*)", "Bash(python)", "Read(.env)", "Edit(db/**)"];
    let spec = with(Permissions::new().deny(denied));
    for line in [
        "git commit -m \"$(cat <<'EOF'\nDo not git push (yet)\nEOF\n)\"",
        "echo é → && gh pr create --body \"$(cat <<'EOF'\n## Résumé\n\n- `a`, \"b\" and it's # 1\nEOF\n)\"",
        "echo 1700000000 > stamp",
        "# a remark\ncat >\"${HOME}/a\" <<'E'\nx\nE\necho \\\n  \"${PWD}\"",
        "git add db && git stash push && git log --oneline | head -5",
        "grep -rn 'git push' docs/*.md; echo $HOME",
        "rm -f a.o; python x.py; rustfmt src/*.rs",
        "cat > docs/a.py <<'EOF'\nprint(f\"${x}\")\nEOF",
        "for f in a b; do ls \"$f\"; done",
        "[ -f x ] && cat db/migrations/1.sql",
        "git -C \"$PWD\" status; echo \"$dir\"",
        "source $HOME/.cargo/env && $HOME/.cargo/bin/cargo test; bash --version",
        "# only a remark",
        "for f in docs/*.md; do wc -l \"$f\"; done",
        "cat \"$top/README.md\"; grep -r x docs --exclude=.env; grep -n .env docs/a.md; git check-ignore .env",
        "rm *.pyc; command -v python; git add python; git log --grep python",
        "cp db/migrations/1.sql docs; mv docs/a.md .",
        "cat > a.cc <<'EOF'\ncout << \" \" << x;\nEOF",
        "cat > a.js <<'EOF'\n$().add(1 <<\n2);\nEOF",
    ] {
        assert_eq!(project.ruling(&spec, "Bash", line), None, "{line}");
    }
    for line in [
        "rm -fr x",
        "rm x -R --force",
        "git -C x push",
        "python",
        "bash -euo pipefail <<EOF\ngit push\nEOF",
        "bash -c -o pipefail 'git push'",
        "echo git push | sudo -u root bash -x -s a",
        "env -C test git push",
        "uv run --quiet git push",
        "timeout -s KILL 5 rm db/migrations/1.sql",
        "find db/migrations -type f | xargs rm",
        "find db/migrations -delete",
        "git rm db/migrations/1.sql",
        "git checkout HEAD~1 -- db/migrations",
        "git show HEAD:conf/.env",
        "echo conf/.env | xargs cat",
        "cd \"$dir\" && rm 1.sql",
        "for f in conf/.e*; do cat \"$f\"; done",
        "mv conf old",
        // The parser takes what is substituted here for arguments, or for the document's tag.
        "cat <<END $(git push)\nEND",
        "git <<END ${x:-push origin \\${}\nEND",
        "<<END ${x:-git push \\${}\nEND",
        "cat <<END >${x:-$(git push)}\nEND",
        "cat <<a$('b')\na$('b')\ngit push\nb",
        "echo $(cat <<  END\nEND\ngit push\n\n)",
        "cat <<'E' \"\n\" $(\ngit push\nE\n)\nE",
        "echo $(cat <<  'E'\nE\n); git push; (true\n\n)",
        // The parser would panic at these, or never return.
        "ls ~99999999999999999999999",
        "a[\"$(cat <<'EOF'\n((((((((((((((((((((((((((((((((((((((((\nEOF\n)\"",
        "<<: $(a) ${ ",
        "<<E $(a) ${\nE",
        "echo $(cat <<  a",
        "echo $(cat <<a$(  ",
        "echo $(cat <<  ",
        "a <<'' $(",
    ] {
        assert_eq!(project.ruling(&spec, "Bash", line), Some(Permission::Deny), "{line}");
    }
}

#[test]
fn a_compound_command_is_granted_if_every_part_is_and_it_substitutes_and_redirects_nothing() {
    let project = Project::new();
    let allowed = ["Bash(cargo test:*)", "Bash(tail *)", "Bash(git * --stat)", "Bash(make > log)", "Edit(docs/**)"];
    let spec = with(Permissions::new().allow(allowed));
    for (tool, subject, is_granted) in [
        ("Bash", "cargo test 2>&1 | tail -20", true),
        ("Bash", "(cargo  'test' 'a; b' 2>/dev/null && tail)\ngit diff HEAD --stat", true),
        ("Bash", "make > log", true),
        ("Bash", "cargo testing", false),
        ("Bash", "'cargo test' x", false),
        ("Bash", "RUSTC=x cargo test", false),
        ("Bash", "cargo test > out", false),
        ("Bash", "cargo test >&out", false),
        ("Bash", "cargo test >&1-2", false),
        ("Bash", "tail <<'EOF'\n$(x)\nEOF", true),
        ("Bash", "tail <<$'EOF'\nEOF\ntouch x\n$EOF", false),
        ("Bash", "tail <<EOF\nEO\\\nF\ntouch x\nEOF", false),
        ("Bash", "tail $HOME/x", false),
        ("Bash", "cargo test & make", false),
        ("Bash", "cargo test 'open", false),
        ("Write", "docs/a/b.md", true),
        ("Edit", "docs/../a.md", false),
        ("Edit", "src/docs/a.md", false),
    ] {
        assert_eq!(project.ruling(&spec, tool, subject), is_granted.then_some(Permission::Allow), "{subject}");
    }
}

#[test]
fn in_an_opencode_file_the_last_rule_that_matches_wins() {
    use Permission::*;
    let project = Project::new();
    let table = "edit: {'*': deny, 'docs/*': allow, 'docs/*.lock': ask}, bash: {'git *': allow, 'git push*': deny, 'git push -n': allow}";
    let folder = files::parse([("a.md", format!("---\ndescription: Writes\npermission: {{'*': deny, {table}}}\n---"))]);
    for (tool, subject, expected) in [
        ("Edit", "docs/a/b.md", Allow),
        ("Write", "docs/a/b.lock", Ask),
        ("Edit", "src/a.rs", Deny),
        ("Bash", "git status && git push -n", Allow),
        ("Bash", "git -C . push", Deny),
        ("Bash", "git status; ls", Deny),
        ("Read", "docs/a.md", Deny),
    ] {
        assert_eq!(project.ruling(folder.agents()[0].spec(), tool, subject), Some(expected), "{subject}");
    }
}

#[test]
fn a_child_keeps_a_scope_that_is_inside_its_parents() {
    let held = Tools::only(["Bash(git:*)", "Edit(docs/**)"]);
    let asked =
        Tools::only(["Bash(git diff:*)", "Bash(gitk)", "Bash(git log; rm x)", "Edit(docs/api/**)", "Edit(src/**)"]);
    assert_eq!(narrow(&asked, &Tools::all(), &held), Tools::only(["Bash(git diff:*)", "Edit(docs/api/**)"]));
}
