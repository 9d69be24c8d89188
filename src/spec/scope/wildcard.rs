//! Patterns in which `*` stands for any text, and nothing else is special.

pub(super) fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut remaining) = text.strip_prefix(start).and_then(|text| text.strip_suffix(end)) else { return false };
    for piece in middle.split('*') {
        match remaining.split_once(piece) {
            Some((_, after)) => remaining = after,
            None => return false,
        }
    }
    true
}

/// Whether some text matches both patterns.
pub(super) fn overlap(one: &str, other: &str) -> bool {
    let (Some(ours), Some(theirs)) = (Ends::of(one), Ends::of(other)) else {
        return matches(one, other) || matches(other, one);
    };
    let starts_agree = ours.start.starts_with(theirs.start) || theirs.start.starts_with(ours.start);
    let ends_agree = ours.end.ends_with(theirs.end) || theirs.end.ends_with(ours.end);
    starts_agree && ends_agree
}

/// What stands before a pattern's first `*`, and after its last.
struct Ends<'a> {
    start: &'a str,
    end: &'a str,
}

impl<'a> Ends<'a> {
    fn of(pattern: &'a str) -> Option<Self> {
        let (start, _) = pattern.split_once('*')?;
        let (_, end) = pattern.rsplit_once('*')?;
        Some(Self { start, end })
    }
}
