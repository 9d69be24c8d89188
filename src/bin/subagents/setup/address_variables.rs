//! The environment variables that say where a model provider's server is, such as `OLLAMA_HOST`.
//!
//! `ModelRunner` reads them from the process's environment, and coding agents inherit them. A variable does not mean
//! the same as any flag: `OPENAI_BASE_URL` leaves some models alone that `--base-url` takes. So a kept variable must
//! come back as a variable.

use std::{collections::BTreeMap, io, os::unix::process::CommandExt, process::Command};

use genai::adapter::AdapterKind;

pub const OPENAI_BASE_URL: &str = "OPENAI_BASE_URL";

/// Each provider has variables that are its name with one of these after it.
const SUFFIXES: [&str; 2] = ["_BASE_URL", "_API_BASE"];
/// The variables that do not follow that pattern.
const IRREGULAR_NAMES: [&str; 7] = [
    "OLLAMA_HOST",
    "GOOGLE_GEMINI_BASE_URL",
    "OPENROUTER_BASE_URL",
    "OPENROUTER_API_BASE",
    "CO_API_URL",
    "DASHSCOPE_BASE_URL",
    "OMLX_ENDPOINT",
];

pub fn is_address_variable(name: &str) -> bool {
    if IRREGULAR_NAMES.contains(&name) {
        return true;
    }
    let Some(provider) = SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)) else { return false };
    AdapterKind::from_lower_str(&provider.to_lowercase()).is_some()
}

/// Whether this process has the variable at all. A blank value counts, and is how a user clears a kept address.
pub fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some()
}

/// The address variables of this process that are not blank.
pub fn of_this_process() -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let Some(name) = name.to_str()
            && let Some(value) = value.to_str()
            && is_address_variable(name)
            && !value.trim().is_empty()
        {
            variables.insert(name.into(), value.into());
        }
    }
    variables
}

/// Adds variables to this process. With none to add it returns at once, and otherwise only with an error.
///
/// A program with threads cannot safely change its own environment. So the process starts the same command over,
/// keeping its id and its standard streams.
pub fn restart_with(variables: &BTreeMap<String, String>) -> io::Result<()> {
    if variables.is_empty() {
        return Ok(());
    }
    let arguments = std::env::args_os().skip(1);
    Err(Command::new(std::env::current_exe()?).args(arguments).envs(variables).exec())
}
