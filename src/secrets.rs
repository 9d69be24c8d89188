//! Keeping keys and passwords out of stored errors, activity and tools' results.

use std::ops::Range;

use parking_lot::RwLock;

const MASK: &str = "[secret]";
/// A shorter value is more likely a setting, and masking it would spoil ordinary text.
const SHORTEST: usize = 6;
/// A value that is only letters or only digits must be longer, since ordinary text is more likely to have it.
const SHORTEST_WORD: usize = 8;
/// What people write where a password or a key is needed, and nothing is to be kept secret.
const COMMON: [&str; 30] = [
    "admin",
    "anything",
    "changeit",
    "changeme",
    "database",
    "default",
    "development",
    "disabled",
    "dummy",
    "example",
    "lmstudio",
    "localhost",
    "mysql",
    "nokey",
    "notneeded",
    "optional",
    "pass",
    "password",
    "placeholder",
    "postgres",
    "postgresql",
    "production",
    "rabbitmq",
    "required",
    "root",
    "secret",
    "subagents",
    "test",
    "testing",
    "username",
];

const SECRET_NAME_ENDINGS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIALS"];

/// Whether a variable is named like a key, a token, a secret or a password.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut words = name.split(|letter: char| !letter.is_ascii_alphabetic());
    words.any(|word| SECRET_NAME_ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// Whether a variable is named like a secret, or has a password in its value.
#[cfg(all(feature = "workspaces", unix))]
pub(crate) fn looks_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // These only say which of git's settings a variable has.
    let is_name_of_setting = name.starts_with("GIT_CONFIG_KEY_");
    let has_short_sign =
        name.split('_').any(|word| ["PASS", "PAT", "AUTH", "DSN", "COOKIE", "WEBHOOK"].contains(&word));
    let is_mysql_style = name.ends_with("_PWD");
    let has_password = password_in(value).is_some() || password_parameter(value).is_some();
    (is_secret_name(&name) && !is_name_of_setting) || has_short_sign || is_mysql_style || has_password
}

/// Whether text that has this value is unlikely to have it by chance.
fn is_distinctive(value: &str) -> bool {
    let is_word = value.chars().all(|c| c.is_ascii_alphabetic()) || value.chars().all(|c| c.is_ascii_digit());
    let shortest = if is_word { SHORTEST_WORD } else { SHORTEST };
    let letters = value.replace(['-', '_'], "").to_ascii_lowercase();
    value.len() >= shortest && !COMMON.contains(&&*letters)
}

/// The values to mask. More can be added while it is in use.
#[derive(Default)]
pub(crate) struct Secrets(RwLock<Vec<Pattern>>);

/// Text to look for, and the part of it to mask.
#[derive(PartialEq)]
struct Pattern {
    text: String,
    secret: Range<usize>,
}

impl Secrets {
    /// Gathers the `known` secrets, the values of variables that are named like secrets, and the password of any URL
    /// that a variable holds.
    pub fn gather(known: Vec<String>, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let secrets = Self::default();
        for secret in known {
            secrets.add(&secret);
        }
        for (name, value) in variables {
            let value = value.trim();
            if is_secret_name(&name) && is_distinctive(value) {
                secrets.add(value);
            }
            if let Some(password) = password_in(value).or_else(|| password_parameter(value)) {
                secrets.add_password(password, value);
            }
        }
        secrets
    }

    /// A short or common secret is masked only where a URL has its password.
    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        if !is_distinctive(secret) {
            self.add_inside_urls(secret);
            return;
        }
        self.add_pattern("", secret, "");
        // Inside a JSON string, the secret's line breaks and quotes are escaped.
        let quoted = serde_json::Value::from(secret).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        self.add_pattern("", escaped, "");
    }

    /// A password that is also the user's, the host's or the database's name is a common word in that project.
    fn add_password(&self, password: &str, url: &str) {
        let parts = url.split([':', '/', '@', '?', '&', '=', ' ']);
        let is_also_a_name = parts.filter(|part| *part == password).count() > 1;
        if is_also_a_name {
            self.add_inside_urls(password);
        } else {
            self.add(password);
        }
        if let Some((before, _)) = url.split_once(&format!(" password={password}")) {
            self.add_pattern(&format!("{before} password="), password, "");
        }
    }

    fn add_inside_urls(&self, password: &str) {
        self.add_pattern(":", password, "@");
        self.add_pattern("?password=", password, "");
        self.add_pattern("&password=", password, "");
    }

    fn add_pattern(&self, before: &str, secret: &str, after: &str) {
        let text = format!("{before}{secret}{after}");
        let pattern = Pattern { text, secret: before.len()..before.len() + secret.len() };
        let mut patterns = self.0.write();
        if !secret.is_empty() && !patterns.contains(&pattern) {
            patterns.push(pattern);
        }
    }

    /// Secrets that overlap are masked as one, so that no part of either shows.
    pub fn mask(&self, text: &str) -> String {
        let mut masked = String::with_capacity(text.len());
        let mut copied = 0;
        for secret in self.find(text, |pattern| pattern.secret.clone()) {
            masked.push_str(&text[copied..secret.start]);
            masked.push_str(MASK);
            copied = secret.end;
        }
        masked.push_str(&text[copied..]);
        masked
    }

    /// How many bytes at the end of the text cannot be masked until more has come.
    pub fn unfinished(&self, text: &str) -> usize {
        let mut start = text.len();
        for pattern in self.0.read().iter() {
            for (end, _) in pattern.text.char_indices() {
                let beginning = &pattern.text[..end];
                if text.ends_with(beginning) {
                    start = start.min(text.len() - beginning.len());
                }
            }
        }
        // A whole secret must not be cut in two for the sake of one that may follow.
        for whole in self.find(text, |pattern| 0..pattern.text.len()) {
            if whole.contains(&start) {
                return text.len() - whole.start;
            }
        }
        text.len() - start
    }

    /// Where the text has that `part` of any pattern, in order. Places that overlap are joined.
    fn find(&self, text: &str, part: impl Fn(&Pattern) -> Range<usize>) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for pattern in self.0.read().iter() {
            let part = part(pattern);
            for (offset, _) in text.match_indices(&pattern.text) {
                places.push(offset + part.start..offset + part.end);
            }
        }
        places.sort_by_key(|place| place.start);
        let mut joined: Vec<Range<usize>> = Vec::new();
        for place in places {
            match joined.last_mut() {
                Some(last) if place.start < last.end => last.end = last.end.max(place.end),
                _ => joined.push(place),
            }
        }
        joined
    }
}

/// The password of `scheme://user:password@host`.
pub(crate) fn password_in(url: &str) -> Option<&str> {
    let (_scheme, rest) = url.split_once("://")?;
    let authority = rest.split('/').next()?;
    let (login, _host) = authority.rsplit_once('@')?;
    let (_user, password) = login.split_once(':')?;
    Some(password)
}

/// The value of `password=` in a URL's query, or among PostgreSQL's keywords.
fn password_parameter(text: &str) -> Option<&str> {
    let value = text.split(['?', '&', ' ']).find_map(|part| part.strip_prefix("password="))?;
    Some(value.trim_matches('\''))
}

/// Whether a variable gives a program the store's address, or one of the store's `passwords`.
pub(crate) fn opens_store(name: &str, value: &str, passwords: &[String]) -> bool {
    // `USER=postgres` is no password, even if the password is `postgres`.
    let could_be_password = is_distinctive(value) || is_secret_name(name) || name.to_ascii_uppercase().contains("PASS");
    let holds = |password: &String| {
        (value == password && could_be_password)
            || password_in(value) == Some(password)
            || value.contains(&format!("password={password}"))
    };
    (name == "SUBAGENTS_STORE" && value.contains("://")) || passwords.iter().any(holds)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(variables: &[(&str, &str)]) -> Secrets {
        Secrets::gather(Vec::new(), variables.iter().map(|&(name, value)| (name.into(), value.into())))
    }

    #[test]
    fn a_short_or_common_secret_is_masked_only_in_its_url() {
        let secrets = secrets(&[
            ("DATABASE_URL", "postgres://me:postgres@db/app"),
            ("CACHE_URL", "redis://:x@cache"),
            ("SHOP_URL", "mysql://warehouse:warehouse@db/"),
            ("OTHER_URL", "postgres://db/app?password=abc"),
            ("CONNECTION", "host=db password=postgres"),
            ("OPENAI_API_KEY", "not-needed"),
            ("TOKEN_LIMIT", "100000"),
        ]);
        let source = "use postgres; // postgresql:// is not-needed for x, abc or 100000 in the warehouse";
        assert_eq!(secrets.mask(source), source);
        for (text, masked) in [
            ("postgres://me:postgres@db/app", "postgres://me:[secret]@db/app"),
            ("redis://:x@cache", "redis://:[secret]@cache"),
            ("mysql://warehouse:warehouse@db/", "mysql://warehouse:[secret]@db/"),
            ("postgres://db/app?password=abc", "postgres://db/app?password=[secret]"),
            ("host=db password=postgres", "host=db password=[secret]"),
        ] {
            assert_eq!(secrets.mask(text), masked);
        }
    }

    #[test]
    fn no_part_of_a_secret_shows() {
        let secrets = secrets(&[
            ("A_KEY", "abc-123-def"),
            ("B_KEY", "def-456-ghi"),
            ("SECRET_URL", "https://me:hunter22@host/x"),
            ("PRIVATE_KEY", "first line\nsecond line"),
        ]);
        assert_eq!(secrets.mask("abc-123-def-456-ghi, hunter22"), "[secret], [secret]");
        assert_eq!(secrets.mask("https://me:hunter22@host/x"), "[secret]");
        assert_eq!(secrets.mask(r#"{"key":"first line\nsecond line"}"#), r#"{"key":"[secret]"}"#);
    }

    #[test]
    fn text_is_masked_the_same_wherever_it_is_split() {
        let secrets = secrets(&[("A_KEY", "sk-1234"), ("B_KEY", "sk-1234-5678s"), ("URL", "db://me:é@host")]);
        let text = "é sk-1234-5678s, sk-1234 and db://me:é@host";
        for (split, _) in text.char_indices() {
            let ready = split - secrets.unfinished(&text[..split]);
            assert_eq!(secrets.mask(&text[..ready]) + &secrets.mask(&text[ready..]), secrets.mask(text), "{split}");
        }
    }

    #[test]
    fn a_common_password_keeps_back_only_the_variables_that_hold_it() {
        let opens = |name, value| opens_store(name, value, &["postgres".into()]);
        assert!(opens("PGPASSWORD", "postgres") && opens("DATABASE_URL", "postgres://me:postgres@db"));
        assert!(!opens("USER", "postgres") && !opens("DATABASE_URL", "postgres://me:other@db"));
    }
}
