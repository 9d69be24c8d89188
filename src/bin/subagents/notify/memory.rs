//! What this machine remembers of a root's notices. The command is here and not in the store, since it may hold a secret.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use subagents::AgentId;

const COMMAND: &str = "notify";
const POSITION: &str = "notified";

pub struct Memory {
    folder: PathBuf,
}

impl Memory {
    pub fn of(root: AgentId) -> Option<Self> {
        Some(Self { folder: subagents::local_folder(root).ok()? })
    }

    pub fn command(&self) -> Option<String> {
        fs::read_to_string(self.folder.join(COMMAND)).ok()
    }

    pub fn keep_command(&self, command: &str) -> io::Result<()> {
        self.replace(COMMAND, command)
    }

    /// The position in the journal up to which all has been told.
    pub fn position(&self) -> Option<u64> {
        fs::read_to_string(self.folder.join(POSITION)).ok()?.parse().ok()
    }

    pub fn keep_position(&self, position: u64) -> io::Result<()> {
        self.replace(POSITION, &position.to_string())
    }

    fn replace(&self, name: &str, text: &str) -> io::Result<()> {
        crate::process::log::make_private_folder(&self.folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(self.folder.join(name))?;
        Ok(())
    }
}
