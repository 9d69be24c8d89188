//! The keys of a URL: those that the driver takes, those that it spells otherwise, and those that change nothing here.

use std::collections::BTreeMap;

use tokio_postgres::Config;

use crate::{StoreError, StoreErrorKind, store::StoreResult};

/// libpq's keys, with their values.
pub(super) type UrlSettings = BTreeMap<String, String>;

const DRIVER_KEYS: [&str; 18] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "options",
    "password",
    "port",
    "sslnegotiation",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
];

/// These keys tune another client's pool, statements or tables. This store suits any pooler, and has a schema of its own.
const KEYS_OF_OTHER_CLIENTS: [&str; 8] = [
    "client_encoding",
    "connection_limit",
    "pgbouncer",
    "pool_timeout",
    "schema",
    "sslcompression",
    "statement_cache_size",
    "supa",
];

/// Gives each setting the name that is read here, and drops those that ask for nothing but what is done anyway.
pub(super) fn translate(written: UrlSettings) -> UrlSettings {
    let mut settings = UrlSettings::new();
    // A translated key counts only if the URL does not also have the key that it stands for.
    let mut translated = Vec::new();
    for (key, value) in written {
        match (key.as_str(), value.as_str()) {
            ("gssencmode", "disable" | "prefer") | ("sslsni", "1") => {}
            (key, _) if KEYS_OF_OTHER_CLIENTS.contains(&key) => {}
            ("ssl", "true" | "1") => translated.push(("sslmode", "require".into())),
            ("ssl", "false" | "0") => translated.push(("sslmode", "disable".into())),
            ("fallback_application_name", _) => translated.push(("application_name", value)),
            ("keepalives_count", _) => translated.push(("keepalives_retries", value)),
            _ => {
                settings.insert(key, value);
            }
        }
    }
    for (key, value) in translated {
        settings.entry(key.into()).or_insert(value);
    }
    settings
}

/// An error names the key that is at fault, and never a value.
pub(super) fn to_config(settings: &UrlSettings) -> StoreResult<Config> {
    let mut pairs = String::new();
    for (key, value) in settings {
        if !DRIVER_KEYS.contains(&key.as_str()) {
            return Err(refusal(format!(
                "the PostgreSQL URL asks with `{key}` for something that is not supported; remove that key. The keys are \
                 sslmode, sslrootcert, {}",
                DRIVER_KEYS.join(", ")
            )));
        }
        let pair = format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
        if pair.parse::<Config>().is_err() {
            return Err(refusal(format!("the PostgreSQL URL has a value for `{key}` that is not valid")));
        }
        pairs.push_str(&pair);
    }
    pairs.parse().map_err(|_| refusal("the keys of the PostgreSQL URL do not fit together".into()))
}

fn refusal(detail: String) -> StoreError {
    StoreError::new(StoreErrorKind::Other, detail)
}
