//! The input is files between form feeds. Whatever loads is valid, and can be stored and read back.

#![no_main]

use subagents::{AgentSpec, files};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let named = text
        .split('\x0c')
        .enumerate()
        .map(|(place, file)| (format!("agent{place}.{}", if file.contains("---") { "md" } else { "toml" }), file));
    let folder = files::parse(named);
    assert!(folder.agents().len() + folder.problems().len() > 0, "a file vanished");
    assert!(folder.problems().iter().all(|problem| problem.line > 0 && !problem.message.is_empty()));
    for spec in folder.agents().iter().map(files::AgentFile::spec) {
        spec.validate().unwrap();
        let stored: AgentSpec = serde_json::from_str(&serde_json::to_string(spec).unwrap()).unwrap();
        assert_eq!(stored.version(), spec.version());
    }
});
