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

/// The user's files of registry settings that hold a credential.
pub(super) fn registry_files_to_hide() -> Vec<PathBuf> {
    let Some(home) = std::env::home_dir() else { return Vec::new() };
    REGISTRY_SETTINGS.iter().map(|name| home.join(name)).filter(|file| file_has_credential(file)).collect()
}

fn file_has_credential(file: &Path) -> bool {
    let bytes = std::fs::read(file).unwrap_or_default();
    String::from_utf8_lossy(&bytes).lines().any(line_has_credential)
}

fn line_has_credential(line: &str) -> bool {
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

/// Finds a credential in what `git config --list` prints, and names its section, as in `http.*`.
///
/// The rest of the key is left out, since it may be an address with the credential in it.
pub(super) fn in_git_settings(listed: &str) -> Option<String> {
    let has_credential = |line: &&str| {
        let line = line.to_lowercase();
        password_in(&line).is_some() || line.contains("extraheader=authorization")
    };
    let line = listed.lines().find(has_credential)?;
    Some(format!("{}.*", line.split('.').next().unwrap_or_default()))
}
