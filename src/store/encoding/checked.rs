//! JSON objects that end with their own checksum: `{…,"crc":"89abcdef"}`. Status rows and summaries are stored this way.
//!
//! Objects that were written in format 1 or 2 have no checksum, and an upgrade does not rewrite them, so an object
//! without one is accepted. That is safe against one changed byte: to hide the checksum, the change must be in the
//! checksum's own field, and then the other fields are sound.

use serde::{Serialize, de::DeserializeOwned};

const FIELD_START: &[u8] = br#","crc":""#;
const FIELD_END: &[u8] = br#""}"#;
const DIGITS: usize = 8;

/// `value` must be an object with at least one field. The checksum also covers `key`, under which it is stored.
pub(super) fn encode(key: &[u8], value: &impl Serialize) -> Vec<u8> {
    // Neither a row nor a summary can fail to serialize.
    let mut body = serde_json::to_vec(value).unwrap_or_default();
    // The closing brace comes back after the checksum.
    body.pop();
    let checksum = checksum(key, &body);
    body.extend_from_slice(FIELD_START);
    body.extend_from_slice(&checksum);
    body.extend_from_slice(FIELD_END);
    body
}

pub(super) struct Decoded<T> {
    pub value: T,
    pub has_checksum: bool,
}

pub(super) fn decode<T: DeserializeOwned>(key: &[u8], body: &[u8]) -> Result<Decoded<T>, String> {
    let split = split_off_checksum(body);
    if let Some((content, stored_checksum)) = split
        && *stored_checksum != checksum(key, content)
    {
        return Err("its checksum does not match".into());
    }
    let value = serde_json::from_slice(body).map_err(|error| error.to_string())?;
    Ok(Decoded { value, has_checksum: split.is_some() })
}

/// The bytes that the checksum covers, and the checksum's digits. The result is `None` if there is no checksum.
fn split_off_checksum(body: &[u8]) -> Option<(&[u8], &[u8; DIGITS])> {
    let (before_digits, digits) = body.strip_suffix(FIELD_END)?.split_last_chunk()?;
    let content = before_digits.strip_suffix(FIELD_START)?;
    Some((content, digits))
}

/// A CRC-32 in hex digits. `format!` would allocate for each of the million rows that a commit can have.
fn checksum(key: &[u8], content: &[u8]) -> [u8; DIGITS] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(content);
    let crc = hasher.finalize();
    std::array::from_fn(|place| {
        let digit = (crc >> (4 * (DIGITS - 1 - place))) & 0xf;
        b"0123456789abcdef"[digit as usize]
    })
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    struct Sample {
        name: String,
        count: u32,
    }

    #[test]
    fn no_changed_byte_gives_another_value() {
        let sample = Sample { name: "seven".into(), count: 17 };
        let body = encode(b"key", &sample);
        assert_eq!(decode::<Sample>(b"key", &body).unwrap().value, sample);
        assert!(decode::<Sample>(b"other", &body).is_err());
        for place in 0..body.len() {
            for byte in 0..=u8::MAX {
                let mut changed = body.clone();
                changed[place] = byte;
                if let Ok(read) = decode::<Sample>(b"key", &changed) {
                    assert_eq!(read.value, sample, "{byte} at {place}");
                }
            }
        }
    }
}
