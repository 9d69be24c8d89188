//! An agent's folder. Each file is opened through its handle, so the system itself refuses a way out of it.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};

use crate::{Turn, TurnError, text::quote};

const MAX_FILE_BYTES: u64 = 16 << 20;

pub(super) struct Folder {
    turn: Turn,
    dir: Dir,
    /// With no link in it.
    pub root: PathBuf,
    /// The store's file, with no link in it. Its log and its locks have names that start the same.
    store: Option<String>,
}

impl Folder {
    pub fn of(turn: Turn) -> Result<Self, TurnError> {
        let cannot =
            |error: io::Error| TurnError::new(format!("your folder {} cannot be read: {error}", turn.dir().display()));
        let root = turn.dir().canonicalize().map_err(cannot)?;
        let dir = Dir::open_ambient_dir(&root, ambient_authority()).map_err(cannot)?;
        let store = turn.store_file().and_then(|file| Some(file.canonicalize().ok()?.to_string_lossy().into()));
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

    /// `None` for an absolute path that is not in the folder.
    pub fn relative<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let as_given = std::path::absolute(self.turn.dir()).unwrap_or_default();
        if path.is_relative() { Some(path) } else { path.strip_prefix(&self.root).or(path.strip_prefix(as_given)).ok() }
    }

    pub fn is_store(&self, path: &Path) -> bool {
        let path: PathBuf = self.root.join(path).components().collect();
        let rest = self.store.as_ref().and_then(|store| Some(path.to_str()?.strip_prefix(store)?.to_owned()));
        rest.is_some_and(|rest| ["", "-wal", "-shm", "-journal"].contains(&&*rest) || rest.starts_with("-worker-"))
    }

    /// Closing any descriptor of a SQLite file drops this process's locks on it, so this is asked before it is opened.
    #[cfg(unix)]
    fn is_link_to_store(&self, file: &cap_std::fs::Metadata) -> bool {
        use std::os::unix::fs::MetadataExt as _;

        use cap_std::fs::MetadataExt as _;
        let parts = self.store.iter().flat_map(|store| ["", "-wal", "-shm"].map(|end| format!("{store}{end}")));
        file.nlink() > 1
            && parts.flat_map(std::fs::metadata).any(|part| (part.dev(), part.ino()) == (file.dev(), file.ino()))
    }

    #[cfg(not(unix))]
    fn is_link_to_store(&self, _file: &cap_std::fs::Metadata) -> bool {
        false
    }

    /// The whole of a text file, with secrets masked.
    pub fn text(&self, path: &Path) -> io::Result<String> {
        let file = self.dir.metadata(path)?;
        let refusal = match file.len() {
            _ if self.is_store(path) || self.is_link_to_store(&file) => {
                "it belongs to the store, which agents cannot read".into()
            }
            _ if file.is_dir() => "it is a folder; Glob lists its files".into(),
            _ if !file.is_file() => "it is no plain file".into(),
            bytes if bytes > MAX_FILE_BYTES => format!("it has {bytes} bytes, and the limit is 16 MiB"),
            _ => {
                let mut bytes = Vec::new();
                self.dir.open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
                if bytes.contains(&0) {
                    return Err(io::Error::new(io::ErrorKind::InvalidData, "it is binary, or not in UTF-8"));
                }
                return Ok(self.turn.mask(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')));
            }
        };
        Err(io::Error::other(refusal))
    }

    pub fn is_cancelled(&self) -> bool {
        self.turn.cancellation().is_cancelled()
    }
}
