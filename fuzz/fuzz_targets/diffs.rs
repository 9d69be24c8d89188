//! The input's first line is a file's name, and the rest is that file's hunks, as the live page reads and colours them. Nothing
//! panics or takes long, and each line is shown as it is.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/bin/subagents/commands/ui/parts/highlight.rs"]
mod highlight;
#[path = "../../src/bin/subagents/commands/ui/parts/hunks.rs"]
mod hunks;

/// The text of a line is escaped, so each `<` begins a tag.
fn without_tags(html: &str) -> String {
    html.split('<').map(|part| part.split_once('>').map_or(part, |(_tag, text)| text)).collect()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (path, patch) = text.split_once('\n').unwrap_or_default();
    for hunk in hunks::read(patch, usize::MAX) {
        let lines: Vec<String> = hunk.lines.iter().map(|line| line.text.into()).collect();
        for (line, shown) in lines.iter().zip(highlight::lines(path, &lines)) {
            assert_eq!(without_tags(&shown.0), maud::html! { (line) }.0);
        }
    }
});
