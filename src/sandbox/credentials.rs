//! Files of settings that may or may not hold a credential.

use std::path::{Path, PathBuf};

use crate::secrets::password_in;

/// These say which registry to use, from the home folder. Without them, a tool would look a private package up in public.
const REGISTRY_SETTINGS: [&str; 8] = [
    ".npmrc",
    ".yarnrc.yml",
    ".bunfig.toml",
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    ".config/uv/uv.toml",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
];
const SIGNS: [&str; 6] = ["_auth", "authident", "authorization", "token", "password", "secret"];

/// Those of the user's settings for registries that must be hidden.
pub(super) fn registry_settings_with_one() -> Vec<PathBuf> {
    let Some(home) = std::env::home_dir() else { return Vec::new() };
    REGISTRY_SETTINGS.iter().map(|name| home.join(name)).filter(|file| is_in(file)).collect()
}

fn is_in(file: &Path) -> bool {
    let bytes = std::fs::read(file).unwrap_or_default();
    String::from_utf8_lossy(&bytes).lines().any(is_in_line)
}

fn is_in_line(line: &str) -> bool {
    let line = line.to_lowercase();
    let has_sign = SIGNS.iter().any(|sign| line.contains(sign)) || line.split_whitespace().any(has_login);
    let only_names_a_variable = line.trim_end_matches(['"', '\'', ' ']).ends_with('}') && line.contains("${");
    has_sign && !only_names_a_variable
}

/// A token often stands in the place of the user's name.
fn has_login(word: &str) -> bool {
    let Some((_, rest)) = word.split_once("http").and_then(|(_, rest)| rest.split_once("://")) else { return false };
    rest.split('/').next().is_some_and(|authority| authority.contains('@'))
}

/// The key of a setting that holds a credential, given what `git config --list` prints. An address is left out of the key.
pub(super) fn in_git_settings(listed: &str) -> Option<String> {
    let has_one = |line: &&str| {
        let line = line.to_lowercase();
        password_in(&line).is_some() || line.contains("extraheader=authorization")
    };
    let line = listed.lines().find(has_one)?;
    Some(format!("{}.*", line.split('.').next().unwrap_or_default()))
}
