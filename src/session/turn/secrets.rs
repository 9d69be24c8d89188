//! Keeping secrets out of what a turn records, and the store out of reach of its programs.

use std::{ffi::OsString, path::Path};

use super::definition::Turn;
use crate::secrets::opens_store;

/// # Secrets
///
/// These methods keep secrets out of what the turn records, and keep the store away from the agent's tools.
impl Turn {
    /// Gives the text with its secrets masked. The secrets are the store's password, and the value of any variable that is
    /// named like a key, a token, a secret or a password. A short or common value, such as `postgres`, is masked only where
    /// it is a URL's password.
    ///
    /// Errors, progress and recorded activity are always masked, so they do not need this call.
    pub fn mask(&self, text: &str) -> String {
        self.live.secrets(self.tree()).mask(text)
    }

    /// Has the rest of this run [mask](Self::mask) one more value, such as a key that no variable holds.
    pub fn keep_secret(&self, secret: &str) {
        self.live.secrets(self.tree()).add(secret);
    }

    /// The names of this process's variables that hold the store's address or password. An agent with a shell must not
    /// inherit them.
    pub fn store_variables(&self) -> Vec<OsString> {
        let passwords = self.tree().common().store.secrets();
        let mut names = Vec::new();
        for (name, value) in std::env::vars_os() {
            if opens_store(&name.to_string_lossy(), &value.to_string_lossy(), &passwords) {
                names.push(name);
            }
        }
        names
    }

    /// The store's file, if it has one. A tool must not open that file, since to close it again would drop this process's
    /// locks on it.
    pub fn store_file(&self) -> Option<&Path> {
        self.tree().common().store.file()
    }
}
