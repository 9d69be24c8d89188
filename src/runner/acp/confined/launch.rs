//! A confined agent's command, and what it needs, while these are put together.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use super::super::handover::variable;
use crate::{ProgramNeeds, Turn};

pub(super) struct Launch<'a> {
    pub turn: &'a Turn,
    pub command: &'a mut Command,
    pub needs: ProgramNeeds,
}

impl Launch<'_> {
    /// The value that the agent would have for a variable, unless that is empty.
    pub fn variable(&self, name: &str) -> Option<String> {
        variable(self.command, name).filter(|value| !value.is_empty())
    }

    /// The folder that a variable names, or else `usual` in the user's home.
    pub fn users_folder(&self, name: &str, usual: &str) -> PathBuf {
        match self.variable(name) {
            Some(folder) => folder.into(),
            None => std::env::home_dir().unwrap_or_default().join(usual),
        }
    }

    pub fn needs_keys(&mut self, names: &[&str]) {
        self.needs.secrets.extend(names.iter().copied().map(String::from));
    }

    /// The model is at `address` if the user has set one, and otherwise at its provider's own hosts.
    pub fn needs_model(&mut self, address: Option<&str>, usual_hosts: &[&str]) {
        match address {
            Some(address) => self.needs.hosts.push(host_of(address)),
            None => self.needs.hosts.extend(usual_hosts.iter().copied().map(String::from)),
        }
    }
}

/// The host of a URL, with its port.
fn host_of(url: &str) -> String {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or(("https", url));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let host = authority.rsplit('@').next().unwrap_or(authority).to_lowercase();
    let has_port = host.contains(':') && !host.ends_with(']');
    if has_port {
        return host;
    }
    let port = if scheme.eq_ignore_ascii_case("http") { 80 } else { 443 };
    format!("{host}:{port}")
}

/// A file of settings in JSON, which may have comments. It is null if it cannot be read, which the agent will report.
pub(super) fn json_file(file: &Path) -> Value {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    json5::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gives_its_host_and_its_port_and_no_password() {
        let urls =
            ["https://Gate.example.com/v1", "http://u:p@localhost", "http://127.0.0.1:8123?a=b:c", "http://[::1]/"];
        assert_eq!(urls.map(host_of), ["gate.example.com:443", "localhost:80", "127.0.0.1:8123", "[::1]:80"]);
    }
}
