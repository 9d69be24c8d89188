//! The hunks of one file's patch, as numbered lines.

/// Each kind is a class in the style sheet.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum LineKind {
    Added,
    Removed,
    Same,
    /// Git's remark that a file has no newline at its end.
    Remark,
}

pub struct Line<'a> {
    pub kind: LineKind,
    /// The line's numbers before and after the change.
    pub old: Option<u64>,
    pub new: Option<u64>,
    /// It has neither the sign nor the line's ending.
    pub text: &'a str,
    pub ends_in_crlf: bool,
}

pub struct Hunk<'a> {
    pub head: &'a str,
    pub lines: Vec<Line<'a>>,
}

/// Reads at most `max_lines` of the text.
pub fn read(text: &str, max_lines: usize) -> Vec<Hunk<'_>> {
    let mut hunks: Vec<Hunk<'_>> = Vec::new();
    let mut old = 0;
    let mut new = 0;
    for raw in text.split_terminator('\n').take(max_lines) {
        if let Some(ranges) = raw.strip_prefix("@@ ") {
            // A hunk's head reads `@@ -OLD,COUNT +NEW,COUNT @@`.
            let mut ranges = ranges.split(' ');
            old = ranges.next().and_then(first_line_of).unwrap_or(0);
            new = ranges.next().and_then(first_line_of).unwrap_or(0);
            hunks.push(Hunk { head: raw, lines: Vec::new() });
            continue;
        }
        let (sign, text) = raw.split_at_checked(1).unwrap_or_default();
        let kind = match sign {
            "+" => LineKind::Added,
            "-" => LineKind::Removed,
            "\\" => LineKind::Remark,
            _ => LineKind::Same,
        };
        let mut line = Line { kind, old: None, new: None, text, ends_in_crlf: false };
        if let Some(text) = text.strip_suffix('\r') {
            line.text = text;
            line.ends_in_crlf = true;
        }
        if matches!(kind, LineKind::Removed | LineKind::Same) {
            line.old = Some(old);
            old += 1;
        }
        if matches!(kind, LineKind::Added | LineKind::Same) {
            line.new = Some(new);
            new += 1;
        }
        if let Some(hunk) = hunks.last_mut() {
            hunk.lines.push(line);
        }
    }
    hunks
}

/// Reads 12 from a range such as `-12,7` or `+12`.
fn first_line_of(range: &str) -> Option<u64> {
    let unsigned = range.get(1..)?;
    unsigned.split(',').next()?.parse::<u32>().ok().map(u64::from)
}
