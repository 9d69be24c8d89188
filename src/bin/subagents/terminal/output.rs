//! Writing to the terminal. Every agent's text passes through here, so that none of it can act as an escape code.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

use console::{Alignment, measure_text_width, pad_str};
use serde::Serialize;

/// Control characters, and those that reorder the text around them.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

/// The text with its lines and tabs, and every other control character spelled out.
pub fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unsafe(c) && c != '\n' && c != '\t' { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// The text as one safe line of at most `width` columns.
pub fn brief(text: &str, width: usize) -> String {
    let text = text.trim();
    let start = &text[..text.floor_char_boundary(width.saturating_mul(8))];
    let line = safe(start).split_whitespace().collect::<Vec<&str>>().join(" ");
    let line = if start.len() < text.len() { line + "…" } else { line };
    console::truncate_str(&line, width, "…").into_owned()
}

/// A flag with its value, to be pasted into a shell.
pub fn flag(name: &str, value: &str) -> String {
    let joint = if value.starts_with('-') { '=' } else { ' ' };
    safe(&format!("{name}{joint}{}", shlex::try_quote(value).unwrap_or_default()))
}

pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// Prints lines that are safe already.
pub fn lines(lines: impl IntoIterator<Item: Display>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    lines.into_iter().try_for_each(|line| writeln!(out, "{line}"))?;
    out.flush()
}

/// One line of JSON.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    write_json(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// serde_json leaves some control characters as they are.
pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    for part in serde_json::to_string(value)?.split_inclusive(is_unsafe) {
        match part.chars().next_back().filter(|&c| is_unsafe(c)) {
            Some(c) => write!(out, "{}\\u{:04x}", &part[..part.len() - c.len_utf8()], u32::from(c))?,
            None => out.write_all(part.as_bytes())?,
        }
    }
    Ok(())
}

/// A line for the person, on stderr.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", safe(&text.to_string()));
}

/// Aligned columns under a heading. The cells are safe already, and may be coloured.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let heading = heading.map(|title| console::style(title).bold().to_string());
    let rows: Vec<[String; N]> = std::iter::once(heading).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
