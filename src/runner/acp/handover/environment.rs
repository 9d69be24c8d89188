//! The variables that a program will start with.

use std::process::Command;

/// The value that the command's program will have for a variable, whether it is set or inherited.
pub(crate) fn variable(command: &Command, name: &str) -> Option<String> {
    let value = match command.get_envs().find(|(set, _)| *set == name) {
        Some((_, value)) => value?.to_owned(),
        None => std::env::var_os(name)?,
    };
    value.into_string().ok()
}
