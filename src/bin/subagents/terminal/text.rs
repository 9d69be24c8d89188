//! Making text fit to print. Every agent's text passes through here, so that none of it can act as an escape code.

use console::{Alignment, measure_text_width, pad_str};

/// How much of a long text [`brief`] looks at for each column. It leaves room for wide characters and runs of blanks.
const BYTES_PER_COLUMN: usize = 8;

/// Whether this is a control character, or one that reorders the text around it.
pub(super) fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

/// The text with its lines and tabs, and every other control character spelled out.
pub fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unsafe(c) && c != '\n' && c != '\t' {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The text as one safe line of at most `width` columns.
pub fn brief(text: &str, width: usize) -> String {
    let text = text.trim();
    let start = first_bytes(text, width.saturating_mul(BYTES_PER_COLUMN));
    let mut line = safe(start).split_whitespace().collect::<Vec<&str>>().join(" ");
    if start.len() < text.len() {
        line.push('…');
    }
    console::truncate_str(&line, width, "…").into_owned()
}

/// An error as one safe line. Of several lines, it has the first and the last, since a program says why in either.
pub fn gist(error: &str, width: usize) -> String {
    let lines: Vec<&str> = error.lines().filter(|line| !line.trim().is_empty()).collect();
    let (first, last) = match lines[..] {
        // A check's output ends with a line of ours, which says how the check has ended.
        [first, .., summary, how] if how.starts_with('(') => (first, format!("{summary} {how}")),
        [first, .., last] => (first, last.to_owned()),
        _ => return brief(error, width),
    };
    let between = if lines.len() == 2 { " " } else { " … " };
    let room = width.saturating_sub(measure_text_width(between));
    let first_width = measure_text_width(&brief(first, room));
    // Each has half of the room, and whatever the other leaves.
    let end = brief(&last, (room / 2).max(room.saturating_sub(first_width)));
    let start = brief(first, room.saturating_sub(measure_text_width(&end)));
    format!("{start}{between}{end}")
}

/// As many whole characters from the start of the text as fit in `max_bytes`. They are not made safe.
pub fn first_bytes(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// A flag with its value, to be pasted into a shell.
pub fn shell_flag(name: &str, value: &str) -> String {
    let separator = if value.starts_with('-') { '=' } else { ' ' };
    format!("{name}{separator}{}", shell_word(value))
}

/// The text as one word, to be pasted into a shell.
pub fn shell_word(text: &str) -> String {
    safe(&shlex::try_quote(text).unwrap_or_default())
}

/// The lines of aligned columns under a heading. The cells must be safe already, and may be coloured.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let mut all_rows = vec![heading.map(|title| console::style(title).bold().to_string())];
    all_rows.extend(rows);

    let mut widths = [0; N];
    for row in &all_rows {
        for (column, cell) in row.iter().enumerate() {
            widths[column] = widths[column].max(measure_text_width(cell));
        }
    }

    let mut lines = Vec::new();
    for row in &all_rows {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None)).collect();
        lines.push(cells.join("  ").trim_end().to_owned());
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::gist;

    #[test]
    fn the_gist_of_an_error_has_its_cause_from_either_end() {
        let long = "x".repeat(100);
        for (error, shown) in [
            ("one line", "one line"),
            ("no module left-pad\n  at foo\nNode.js v22", "no module left-pad … Node.js v22"),
            (&format!("{long}\nwarning\nfatal: no page\n"), "xxxxxxxxxxxxxxxxxxxxxx… … fatal: no page"),
            ("it failed\n..\n2 failed\n\n(exit 1)", "it failed … 2 failed (exit 1)"),
        ] {
            assert_eq!(gist(error, 40), shown);
        }
    }
}
