//! JSON objects that end with their own checksum: `{…,"crc":"89abcdef"}`. Status rows and summaries are stored so.
//!
//! Formats 1 and 2 have no such field. One changed byte can hide the field only by falling on the field itself, and
//! then the rest is sound.

use serde::{Serialize, de::DeserializeOwned};

const FIELD_START: &[u8] = br#","crc":""#;
const FIELD_END: &[u8] = br#""}"#;
const DIGITS: usize = 8;

/// `value` must be an object with at least one field. The checksum also covers `key`, under which it is stored.
pub(super) fn encode(key: &[u8], value: &impl Serialize) -> Vec<u8> {
    // Nothing that is stored so can fail to serialize.
    let mut body = serde_json::to_vec(value).unwrap_or_default();
    body.pop();
    let checksum = checksum(key, &body);
    body.extend_from_slice(FIELD_START);
    body.extend_from_slice(&checksum);
    body.extend_from_slice(FIELD_END);
    body
}

pub(super) fn decode<T: DeserializeOwned>(key: &[u8], body: &[u8]) -> Result<T, String> {
    if let Some(rest) = body.strip_suffix(FIELD_END)
        && let Some((rest, stored)) = rest.split_last_chunk::<DIGITS>()
        && let Some(content) = rest.strip_suffix(FIELD_START)
        && *stored != checksum(key, content)
    {
        return Err("its checksum does not match".into());
    }
    serde_json::from_slice(body).map_err(|error| error.to_string())
}

pub(super) fn has_checksum(body: &[u8]) -> bool {
    let before_digits = body.len().saturating_sub(DIGITS + FIELD_END.len());
    body[..before_digits].ends_with(FIELD_START)
}

/// A CRC-32, in hex.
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
        assert_eq!(decode::<Sample>(b"key", &body).unwrap(), sample);
        assert!(decode::<Sample>(b"other", &body).is_err());
        for place in 0..body.len() {
            for byte in 0..=u8::MAX {
                let mut changed = body.clone();
                changed[place] = byte;
                if let Ok(read) = decode::<Sample>(b"key", &changed) {
                    assert_eq!(read, sample, "{byte} at {place}");
                }
            }
        }
    }
}
