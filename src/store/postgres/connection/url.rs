//! Where the server is and how far to trust it, from a URL and the `PG*` variables.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::SslMode};

use super::{
    keys::{self, UrlSettings},
    tls::{Trust, Verification},
};
use crate::{StoreError, StoreErrorKind, store::StoreResult};

const VARIABLES: [(&str, &str); 11] = [
    ("PGHOST", "host"),
    ("PGPORT", "port"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGDATABASE", "dbname"),
    ("PGOPTIONS", "options"),
    ("PGAPPNAME", "application_name"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
];

const DEFAULTS: [(&str, &str); 3] =
    [("host", "localhost"), ("application_name", "subagents"), ("connect_timeout", "5")];

/// This error stands in for the driver's own, which can quote a part of the password.
fn malformed() -> StoreError {
    let rule = "the PostgreSQL URL is malformed; write postgres://user:password@host:port/database, percent-encode special \
                characters, and use an sslmode of disable, prefer, require, verify-ca, verify-full or no-verify";
    StoreError::new(StoreErrorKind::Other, rule)
}

/// What the URL leaves out comes from the environment, as in `psql`. The driver knows neither that nor all TLS modes,
/// so the URL is taken apart here, and the driver is given the rest as `key='value'`.
pub fn read(url: &str) -> StoreResult<(Config, Trust)> {
    let url = url.trim();
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
    let parsed = match rest {
        Some(rest) => from_url(rest),
        None => from_pairs(url),
    };
    let mut settings = parsed.ok_or_else(malformed)?;
    settings.retain(|_, value| !value.is_empty());
    if !settings.keys().all(|key| is_word(key)) {
        return Err(malformed());
    }
    let mut settings = keys::translate(settings);
    for (variable, key) in VARIABLES {
        if let Ok(value) = std::env::var(variable)
            && !value.is_empty()
        {
            settings.entry(key.into()).or_insert(value);
        }
    }
    for (key, value) in DEFAULTS {
        settings.entry(key.into()).or_insert_with(|| value.into());
    }

    let (ssl_mode, trust) = take_tls(&mut settings)?;
    // With a second `@`, what looks like a key may be a part of the password.
    let may_name_keys = url.matches('@').count() <= 1;
    let mut config = keys::to_config(&settings).map_err(|error| if may_name_keys { error } else { malformed() })?;
    config.ssl_mode(ssl_mode);
    Ok((config, trust))
}

fn is_word(key: &str) -> bool {
    key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Takes out the two keys that the driver is not given.
fn take_tls(settings: &mut UrlSettings) -> StoreResult<(SslMode, Trust)> {
    let authority = settings.remove("sslrootcert");
    let written_mode = settings.remove("sslmode").map(|mode| mode.to_ascii_lowercase());
    let (mode, verification) = match written_mode.as_deref() {
        Some("disable") => (SslMode::Disable, Verification::None),
        // Whoever names an authority does not expect a connection in clear.
        None | Some("allow" | "prefer") if authority.is_none() => (SslMode::Prefer, Verification::Full),
        None | Some("allow" | "prefer" | "require" | "verify-full") => (SslMode::Require, Verification::Full),
        Some("verify-ca") => (SslMode::Require, Verification::AuthorityOnly),
        Some("no-verify") => (SslMode::Require, Verification::None),
        Some(_) => return Err(malformed()),
    };
    let authority_file = authority.filter(|file| file != "system").map(PathBuf::from);
    Ok((mode, Trust { verification, authority_file }))
}

/// `user:password@host:port,host:port/database?key=value&…`, of which every part may be absent.
fn from_url(url: &str) -> Option<UrlSettings> {
    // As in the driver, a password may hold any character but `@` as it is.
    let (login, rest) = url.split_once('@').unwrap_or(("", url));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (addresses, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (hosts, ports): (Vec<&str>, Vec<&str>) = addresses.split(',').map(host_and_port).unzip();
    let hosts = hosts.join(",");
    let ports = ports.join(",");

    let mut parts =
        vec![("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        parts.push(pair.split_once('=')?);
    }
    let mut settings = UrlSettings::new();
    for (key, value) in parts {
        let decoded = percent_decode_str(value).decode_utf8().ok()?;
        settings.insert(key.to_owned(), decoded.into_owned());
    }
    Some(settings)
}

fn host_and_port(address: &str) -> (&str, &str) {
    match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, port)) => (ipv6, port.trim_start_matches(':')),
        None => address.split_once(':').unwrap_or((address, "")),
    }
}

/// `key=value key='a value'`, where a backslash escapes the next character.
fn from_pairs(mut text: &str) -> Option<UrlSettings> {
    let mut settings = UrlSettings::new();
    while !text.trim().is_empty() {
        let (key, rest) = text.split_once('=')?;
        let (value, rest) = split_off_value(rest.trim_start())?;
        settings.insert(key.trim().into(), value);
        text = rest;
    }
    Some(settings)
}

/// The value at the start of `text`, without its quotes and escapes, and the text that follows it.
fn split_off_value(text: &str) -> Option<(String, &str)> {
    let is_quoted = text.starts_with('\'');
    let mut characters = text.strip_prefix('\'').unwrap_or(text).chars();
    let mut value = String::new();
    while let Some(character) = characters.next() {
        let ends_value = if is_quoted { character == '\'' } else { character.is_whitespace() };
        if ends_value {
            break;
        }
        let meant = if character == '\\' { characters.next()? } else { character };
        value.push(meant);
    }
    Some((value, characters.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_each_form_as_the_driver_does() {
        for url in [
            "postgres://me:p%40ss'w\\o/r?d@db.internal:6432/my%20base?application_name=a%26b&connect_timeout=9",
            "postgresql://me:x@[::1]:1,other:2/d?application_name=a&connect_timeout=1&target_session_attrs=read-write",
            "postgres://me:x@%2Fvar%2Frun:5432/d?application_name=a&connect_timeout=1&sslmode=disable",
            r"host=h port = 1 user=me password='a \' b' dbname=d\ e application_name=a connect_timeout=2 sslmode=require",
        ] {
            assert_eq!(read(url).unwrap().0, url.parse().unwrap(), "{url}");
        }
    }

    #[test]
    fn keys_of_other_clients_work_or_are_named() {
        let config = |query: &str| read(&format!("postgres://me:hunter2@db/app?{query}")).map(|(config, _)| config);
        for (written, meant) in [
            ("pgbouncer=true&connection_limit=1&schema=public&gssencmode=disable", ""),
            ("gssencmode=prefer&ssl=true", "sslmode=require"),
            ("keepalives_count=3&fallback_application_name=a", "keepalives_retries=3&application_name=a"),
        ] {
            assert_eq!(config(written).unwrap(), config(meant).unwrap(), "{written}");
        }
        for (key, value) in [("gssencmode", "require"), ("sslcert", "hunter2"), ("connect_timeout", "hunter2")] {
            let error = config(&format!("{key}={value}")).unwrap_err().to_string();
            assert!(error.contains(&format!("`{key}`")) && !error.contains("hunter2"), "{error}");
        }
        let error = read("postgres://me:a@b?hunter2=c@db/app").err().unwrap().to_string();
        assert!(error.contains("malformed") && !error.contains("hunter2"), "{error}");
    }
}
