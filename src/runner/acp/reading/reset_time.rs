//! Pure: when a limit ends, by its message.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp, ToSpan, civil::Time};

/// A time of day that passed less than this long ago is taken for today's, so the limit is about to end.
const JUST_PAST: SignedDuration = SignedDuration::from_hours(1);

/// Reads how long a limit lasts from words such as `try again in 2 hours 5 minutes` or `resets 4pm (Europe/Berlin)`. A
/// time of day with no zone could be hours off, so it is not used.
pub(crate) fn named_in(message: &str, now: Timestamp) -> Option<Duration> {
    let words = message.to_lowercase();
    let after = |phrases: &[&str]| phrases.iter().find_map(|phrase| words.split_once(phrase)).map(|(_, rest)| rest);
    if let Some(rest) = after(&["again in ", "retry in ", "retry after ", "resets in ", "reset in ", "reset after "]) {
        return length_of_time(rest);
    }
    time_of_day(after(&["resets at ", "reset at ", "resets "])?, now)
}

/// Reads the longest start of the text that is a length of time.
fn length_of_time(text: &str) -> Option<Duration> {
    let words: Vec<&str> = text.split_whitespace().take(8).filter(|word| *word != "and").collect();
    (1..=words.len()).rev().find_map(|count| {
        let start = words[..count].join(" ").replace(',', "");
        humantime::parse_duration(start.split('"').next()?.trim_end_matches(['.', ')'])).ok()
    })
}

/// Reads a text such as `4pm (europe/berlin)`, and returns how long it is until then.
fn time_of_day(text: &str, now: Timestamp) -> Option<Duration> {
    let (clock, rest) = text.split_once('(')?;
    let clock = clock.replace(' ', "");
    let time = ["%I:%M%p", "%I%p", "%H:%M"].iter().find_map(|format| Time::strptime(format, &clock).ok())?;
    let (zone, _) = rest.split_once(')')?;
    let now = now.in_tz(zone).ok()?;
    let today = now.with().time(time).build().ok()?;
    if today > now {
        now.duration_until(&today).try_into().ok()
    } else if today.duration_until(&now) < JUST_PAST {
        None
    } else {
        now.duration_until(&today.checked_add(1.day()).ok()?).try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_or_a_time_with_its_zone_is_read() {
        let noon = "2026-01-15T12:00:00Z".parse().unwrap();
        for (message, seconds) in [
            ("Rate limit reached. Try again in 8s.", Some(8)),
            ("try again in 2 hours, 5 minutes and 1 second, or upgrade", Some(7501)),
            (r#"{"message":"Your quota will reset after 1h2m3s.","code":1}"#, Some(3723)),
            ("You've hit your limit · resets 4pm (Europe/Berlin)", Some(3 * 3600)),
            ("resets at 9:30 AM (UTC)", Some(21 * 3600 + 1800)),
            ("resets 11:59am (UTC)", None),
            ("It resets at 4pm", None),
            ("Try again in a while", None),
        ] {
            assert_eq!(named_in(message, noon).map(|time| time.as_secs()), seconds, "{message}");
        }
    }
}
