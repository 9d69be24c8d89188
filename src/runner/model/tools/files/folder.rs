//! An agent's folder. Each file is opened through its handle, so the system itself refuses a way out of it.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};

use crate::{Turn, TurnError, text::quote};

const MAX_FILE_BYTES: u64 = 16 << 20;

pub(super) struct AgentFolder {
    turn: Turn,
    dir: Dir,
    /// The folder's path, with no link in it.
    pub root: PathBuf,
    /// The path of the store's file, with no link in it. The store's log and locks have names that start the same.
    store: Option<String>,
}

impl AgentFolder {
    pub fn of(turn: Turn) -> Result<Self, TurnError> {
        let cannot =
            |error: io::Error| TurnError::new(format!("your folder {} cannot be read: {error}", turn.dir().display()));
        let root = turn.dir().canonicalize().map_err(cannot)?;
        let dir = Dir::open_ambient_dir(&root, ambient_authority()).map_err(cannot)?;
        let store_file = turn.store_file().and_then(|file| file.canonicalize().ok());
        let store = store_file.map(|file| file.to_string_lossy().into());
        Ok(Self { turn, dir, root, store })
    }

    /// The path from the folder to what a model named, with links followed.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, TurnError> {
        let outside = || TurnError::new(format!("{} is outside your folder, {}", quote(path), self.root.display()));
        let inside = self.relative(path.as_ref()).ok_or_else(outside)?;
        let inside = if inside.as_os_str().is_empty() { ".".as_ref() } else { inside };
        self.dir.canonicalize(inside).map_err(|error| match error.kind() {
            // An error of the system's own is about the file, and not about where it is.
            io::ErrorKind::PermissionDenied if error.raw_os_error().is_none() => outside(),
            _ => TurnError::new(format!("{}: {error}; paths start from {}", quote(path), self.root.display())),
        })
    }

    /// The path from the folder. Returns `None` for an absolute path that is not in the folder.
    pub fn relative<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let as_given = std::path::absolute(self.turn.dir()).unwrap_or_default();
        if path.is_relative() { Some(path) } else { path.strip_prefix(&self.root).or(path.strip_prefix(as_given)).ok() }
    }

    pub fn is_store(&self, path: &Path) -> bool {
        let path: PathBuf = self.root.join(path).components().collect();
        let Some(store) = &self.store else { return false };
        let Some(suffix) = path.to_str().and_then(|path| path.strip_prefix(store)) else { return false };
        ["", "-wal", "-shm", "-journal"].contains(&suffix) || suffix.starts_with("-worker-")
    }

    pub fn is_hidden_by_sandbox(&self, path: &Path) -> bool {
        !self.turn.may_read(&self.root.join(path))
    }

    /// Whether a file is a hard link to one of the store's. This is asked before the file is opened, since closing any
    /// descriptor of a SQLite file drops this process's locks on it.
    #[cfg(unix)]
    fn is_link_to_store(&self, file: &cap_std::fs::Metadata) -> bool {
        use std::os::unix::fs::MetadataExt as _;

        use cap_std::fs::MetadataExt as _;
        let Some(store) = &self.store else { return false };
        let is_same_file = |suffix: &str| {
            std::fs::metadata(format!("{store}{suffix}"))
                .is_ok_and(|part| part.dev() == file.dev() && part.ino() == file.ino())
        };
        file.nlink() > 1 && ["", "-wal", "-shm"].into_iter().any(is_same_file)
    }

    #[cfg(not(unix))]
    fn is_link_to_store(&self, _file: &cap_std::fs::Metadata) -> bool {
        false
    }

    /// The text of a file that a model named. An error has the name as the model wrote it.
    pub fn text_of_named_file(&self, path: &str) -> Result<String, TurnError> {
        let resolved = self.resolve(path)?;
        self.text(&resolved).map_err(|why| TurnError::new(format!("{path}: {why}")))
    }

    /// The whole of a text file, with secrets masked. A binary file is an error of the kind `InvalidData`.
    pub fn text(&self, path: &Path) -> io::Result<String> {
        let file = self.dir.metadata(path)?;
        if self.is_store(path) || self.is_link_to_store(&file) {
            return Err(io::Error::other("it belongs to the store, which agents cannot read"));
        }
        if self.is_hidden_by_sandbox(path) {
            return Err(io::Error::other("your sandbox hides it"));
        }
        if file.is_dir() {
            return Err(io::Error::other("it is a folder; Glob lists its files"));
        }
        if !file.is_file() {
            return Err(io::Error::other("it is no plain file"));
        }
        if file.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it has {} bytes, and the limit is 16 MiB", file.len())));
        }
        let mut bytes = Vec::new();
        self.dir.open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        if bytes.contains(&0) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it is binary, or not in UTF-8"));
        }
        Ok(self.turn.mask(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')))
    }

    pub fn is_cancelled(&self) -> bool {
        self.turn.cancellation().is_cancelled()
    }
}
