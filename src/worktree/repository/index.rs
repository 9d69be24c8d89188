//! The entries of a repository's index.

use std::io::Result;

use super::open::Repository;
use crate::worktree::git::split_list;

const SUBMODULE_MODE: &str = "160000";

/// A path as git prints it, which need not be UTF-8.
pub type GitPath = Vec<u8>;

pub struct Submodule {
    pub path: GitPath,
    /// The commit that the index has for it.
    pub commit: String,
}

/// One line of `git ls-files -v --stage`.
pub struct IndexEntry<'a> {
    pub tag: u8,
    mode: &'a str,
    object: &'a str,
    stage: &'a str,
    pub path: &'a [u8],
}

impl<'a> IndexEntry<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let tab = line.iter().position(|&byte| byte == b'\t')?;
        let mut fields = str::from_utf8(&line[..tab]).ok()?.split(' ');
        let tag = fields.next()?.bytes().next()?;
        let mode = fields.next()?;
        let object = fields.next()?;
        let stage = fields.next()?;
        Some(Self { tag, mode, object, stage, path: &line[tab + 1..] })
    }

    /// Whether the entry is one side of a conflict.
    pub fn is_unmerged(&self) -> bool {
        self.stage != "0"
    }

    pub fn as_index_info(&self) -> Vec<u8> {
        [self.mode.as_bytes(), b" ", self.object.as_bytes(), b"\t", self.path].concat()
    }

    pub fn as_submodule(&self) -> Option<Submodule> {
        let is_submodule = self.mode == SUBMODULE_MODE && !self.is_unmerged();
        is_submodule.then(|| Submodule { path: self.path.into(), commit: self.object.into() })
    }
}

impl Repository {
    pub fn submodules(&self) -> Result<Vec<Submodule>> {
        let listed = self.content().bytes(&["ls-files", "-z", "-v", "--stage"])?;
        Ok(split_list(&listed).filter_map(|line| IndexEntry::parse(line)?.as_submodule()).collect())
    }
}
