//! What this machine remembers of a root's notices. The command is here and not in the store, since it may hold a secret.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use subagents::{AgentId, AskId};

use crate::process::log::make_private_folder;

const COMMAND: &str = "notify";
const TOLD: &str = "notified";
const LOCK: &str = "notify.lock";
const LOCK_POLL: Duration = Duration::from_millis(50);

/// How far a person has been told.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Told {
    /// The failures and the limits up to this position in the journal have been told.
    pub position: u64,
    pub last_ask: AskId,
    /// A turn has ended since the tree was last told to be finished.
    pub owes_finish: bool,
}

pub struct Memory {
    root: AgentId,
}

impl Memory {
    pub fn of(root: AgentId) -> Self {
        Self { root }
    }

    pub fn command(&self) -> Option<String> {
        fs::read_to_string(self.file(COMMAND).ok()?).ok()
    }

    pub fn keep_command(&self, command: &str) -> io::Result<()> {
        self.replace(COMMAND, command.as_bytes())
    }

    pub fn told(&self) -> Option<Told> {
        serde_json::from_slice(&fs::read(self.file(TOLD).ok()?).ok()?).ok()
    }

    pub fn keep_told(&self, told: &Told) -> io::Result<()> {
        self.replace(TOLD, &serde_json::to_vec(told)?)
    }

    pub fn forget(&self) {
        for name in [COMMAND, TOLD] {
            let _ = self.file(name).and_then(fs::remove_file);
        }
    }

    /// Gives `None` if there can be no lock. A notice may then come twice.
    pub async fn lock(&self) -> Option<File> {
        let file = File::create(self.file(LOCK).ok()?).ok()?;
        loop {
            match file.try_lock() {
                Ok(()) => return Some(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(_)) => return None,
            }
        }
    }

    fn file(&self, name: &str) -> io::Result<PathBuf> {
        Ok(subagents::local_folder(self.root)?.join(name))
    }

    fn replace(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let folder = subagents::local_folder(self.root)?;
        make_private_folder(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        draft.persist(folder.join(name))?;
        Ok(())
    }
}
