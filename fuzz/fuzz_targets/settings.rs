//! The input is a rule, a tab, and a command, a path or a URL. The rule is also read as a gate's limit. Nothing panics or
//! takes long, and a rule that surely covers a part of a call also may cover it.

#![no_main]
#![allow(dead_code, unused_imports)]

/// The rules are private to the module of this name.
#[path = "../../src/spec"]
mod spec {
    mod scope;

    use self::scope::{Folders, Grammar, Scoped, parts_of};

    pub fn check(rule: &str, subject: &str) {
        let Some(scoped) = Scoped::read(rule) else { return };
        let top = std::path::PathBuf::from("/no/such/project");
        let folders = Folders { working: top.join("below"), command: top.join("below"), home: Some(top.join("home")), top };
        // A glob from the machine's root would only measure the disk.
        let has_glob = subject.contains(['*', '?', '[', '{']);
        if has_glob && (subject.contains("..") || subject.contains('/')) {
            return;
        }
        for grammar in [Grammar::Claude, Grammar::OpenCode] {
            let is_valid = scoped.check(grammar).is_ok();
            for part in parts_of(&[scoped.tool], Some(subject), &folders) {
                let may_cover = scoped.may_cover(&part, grammar);
                assert!(!is_valid || may_cover || !scoped.surely_covers(&part, grammar));
            }
        }
    }
}

use subagents::{Gate, Tools, narrow};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (rule, subject) = text.split_once('\t').unwrap_or((text, ""));
    let _ = rule.parse::<Gate>();
    let _ = narrow(&Tools::only([rule]), &Tools::all(), &Tools::only([subject])).contains(subject);
    spec::check(rule, subject);
});
