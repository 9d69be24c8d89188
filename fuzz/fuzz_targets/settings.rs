//! The input is a tool's pattern, a tab, and a command or a path. The pattern is also read as a gate's limit. Nothing panics.

#![no_main]

#[path = "../../src/spec/scope.rs"]
#[allow(dead_code)]
mod scope;

use subagents::{Gate, Tools, narrow};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (pattern, subject) = text.split_once('\t').unwrap_or((text, ""));
    let _ = pattern.parse::<Gate>();
    let _ = narrow(&Tools::only([pattern]), &Tools::all(), &Tools::only([subject])).contains(subject);
    if let Some(scoped) = scope::Scoped::read(pattern) {
        let _ = (scoped.surely_covers(subject), scoped.may_cover(subject));
    }
});
