//! Where the server is and how far to trust it, from a URL and the `PG*` variables.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::SslMode};

use super::{
    keys::{self, Settings},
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

/// The driver's own message can quote a part of the password.
fn malformed() -> StoreError {
    let rule = "the PostgreSQL URL is malformed; write postgres://user:password@host:port/database, percent-encode special \
                characters, and use an sslmode of disable, prefer, require, verify-ca, verify-full or no-verify";
    StoreError::new(StoreErrorKind::Other, rule)
}

/// What the URL leaves out comes from the environment, as in `psql`. The driver knows neither that nor all TLS modes,
/// so the URL is taken apart here, and the driver is given the rest as `key='value'`.
pub(super) fn read(url: &str) -> StoreResult<(Config, Trust)> {
    let url = url.trim();
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
    let mut settings = rest.map_or_else(|| from_pairs(url), from_url).ok_or_else(malformed)?;
    settings.retain(|_, value| !value.is_empty());
    if !settings.keys().all(|key| is_word(key)) {
        return Err(malformed());
    }
    let mut settings = keys::translate(settings);
    for (variable, key) in VARIABLES {
        if let Some(value) = std::env::var(variable).ok().filter(|value| !value.is_empty()) {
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

fn take_tls(settings: &mut Settings) -> StoreResult<(SslMode, Trust)> {
    let authority = settings.remove("sslrootcert");
    let (mode, verification) = match settings.remove("sslmode").map(|mode| mode.to_ascii_lowercase()).as_deref() {
        Some("disable") => (SslMode::Disable, Verification::None),
        // Whoever names an authority does not expect a connection in clear.
        None | Some("allow" | "prefer") if authority.is_none() => (SslMode::Prefer, Verification::Full),
        None | Some("allow" | "prefer" | "require" | "verify-full") => (SslMode::Require, Verification::Full),
        Some("verify-ca") => (SslMode::Require, Verification::AuthorityOnly),
        Some("no-verify") => (SslMode::Require, Verification::None),
        Some(_) => return Err(malformed()),
    };
    Ok((mode, Trust { verification, authority: authority.filter(|file| file != "system").map(PathBuf::from) }))
}

/// `user:password@host:port,host:port/database?key=value&…`, of which every part may be absent.
fn from_url(url: &str) -> Option<Settings> {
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
    let decode = |text: &str| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    parts.into_iter().map(|(key, value)| Some((key.to_owned(), decode(value)?))).collect()
}

fn host_and_port(address: &str) -> (&str, &str) {
    match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, port)) => (ipv6, port.trim_start_matches(':')),
        None => address.split_once(':').unwrap_or((address, "")),
    }
}

/// `key=value key='a value'`, where a backslash escapes the next character.
fn from_pairs(mut text: &str) -> Option<Settings> {
    let mut settings = Settings::new();
    while !text.trim().is_empty() {
        let (key, rest) = text.split_once('=')?;
        let rest = rest.trim_start();
        let is_quoted = rest.starts_with('\'');
        let mut value = String::new();
        let mut characters = rest[usize::from(is_quoted)..].chars();
        while let Some(next) = characters.next().filter(|&c| if is_quoted { c != '\'' } else { !c.is_whitespace() }) {
            value.push(if next == '\\' { characters.next()? } else { next });
        }
        settings.insert(key.trim().into(), value);
        text = characters.as_str();
    }
    Some(settings)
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
