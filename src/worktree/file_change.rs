//! What an agent's change does to one file.

/// One file of an agent's [change](crate::observe::Observer::changed_files). The names and the counts are git's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChange {
    /// The file's path from the top of the repository.
    pub path: String,
    /// The path that the file had before, if it was renamed.
    pub renamed_from: Option<String>,
    /// Git's mode of the file before the change, such as `0o100644`. A new file has none.
    pub old_mode: Option<u32>,
    /// Git's mode of the file after the change. A deleted file has none.
    pub new_mode: Option<u32>,
    /// Whether git takes the file for binary. It then has no counts and no hunks.
    pub is_binary: bool,
    /// How many lines the change adds.
    pub lines_added: u64,
    /// How many lines the change removes.
    pub lines_removed: u64,
    /// The hunks of the file's patch, from the first `@@` on. They are left out if the file or its patch has more
    /// than 4 MiB, or if all the change's hunks would pass 32 MiB.
    pub hunks: String,
}
