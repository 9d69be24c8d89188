//! Colouring code.

use maud::{Markup, html};
use synoptic::TokOpt;

/// More than this was most likely written by a program, and takes long to colour.
const MAX_BYTES: usize = 60_000;
const MAX_LINE_BYTES: usize = 500;

/// Gives each line as HTML. The lines are read together, so that a comment or a string can span several.
///
/// The highlighter only says where each token ends. The text that is shown is cut from the lines themselves.
pub fn lines(path: &str, lines: &[String]) -> Vec<Markup> {
    // With this width, a token has as many characters as its part of the line.
    const TAB_WIDTH: usize = 1;
    let plain = || lines.iter().map(|line| html! { (line) }).collect();
    let bytes: usize = lines.iter().map(String::len).sum();
    if bytes > MAX_BYTES || lines.iter().any(|line| line.len() > MAX_LINE_BYTES) {
        return plain();
    }
    let Some(mut highlighter) = synoptic::from_extension(language_of(path), TAB_WIDTH) else { return plain() };
    highlighter.run(lines);
    lines.iter().enumerate().map(|(number, line)| coloured(line, &highlighter.line(number, line))).collect()
}

/// The extension by which the highlighter knows the file's language.
fn language_of(path: &str) -> &str {
    match path.rsplit('.').next().unwrap_or_default() {
        "jsx" | "mjs" | "cjs" => "js",
        "mts" | "cts" => "ts",
        "pyi" => "py",
        extension => extension,
    }
}

fn coloured(line: &str, tokens: &[TokOpt]) -> Markup {
    let mut rest = line.chars();
    let mut take = |token: &str| rest.by_ref().take(token.chars().count()).collect::<String>();
    let known = html! {
        @for token in tokens {
            @match token {
                TokOpt::Some(text, kind) => span class={ "code-" (kind) } { (take(text)) },
                TokOpt::None(text) => (take(text)),
            }
        }
    };
    html! { (known) (rest.as_str()) }
}

#[cfg(test)]
mod tests {
    use maud::html;

    use super::lines;

    #[test]
    fn any_text_is_shown_as_it_is() {
        let pieces =
            ["\"", "'", "f\"", "{", "}", "${", "`", "\\", "/*", "*/", "#", "\t", "é", "漢", "<b>", "fn x(", " ", "1"];
        let tags = regex::Regex::new("</?span[^>]*>").unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for path in ["a.rs", "a.py", "a.ts", "a.sh", "a.html", "a.md", "a.yaml", "a.rb", "Makefile"] {
            for _ in 0..50 {
                let line = |_| (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
                let text: Vec<String> = (0..4).map(line).collect();
                for (line, shown) in text.iter().zip(lines(path, &text)) {
                    assert_eq!(tags.replace_all(&shown.0, ""), html! { (line) }.0, "{path}: {text:?}");
                }
            }
        }
    }
}
