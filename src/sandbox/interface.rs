//! What a turn and its runner tell the sandbox.

use std::{ffi::OsString, path::PathBuf};

use crate::Sandbox;

/// What one program needs beyond its agent's [`Sandbox`], such as a coding agent its model. See
/// [`Turn::confine`](crate::Turn::confine).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProgramNeeds {
    /// The hosts that it reaches, written as for [`Sandbox::host`].
    pub hosts: Vec<String>,
    /// The names of this process's variables that it inherits, though they look like secrets.
    pub secrets: Vec<String>,
    /// The hidden files and folders that it reads.
    pub reads: Vec<PathBuf>,
}

/// Where one confined turn's programs may go.
pub(crate) struct Bounds {
    pub policy: Sandbox,
    /// The workspace that the agent works in.
    pub workspace: Option<WorkspaceBounds>,
    /// The folder that has all workspaces.
    pub all_workspaces: PathBuf,
    /// This folder lasts as long as the agent's tree, and need not exist.
    pub own_folder: PathBuf,
    /// This folder has the temporary files and the caches.
    pub scratch: PathBuf,
    /// These are never written, whatever the policy says.
    pub guarded: Vec<PathBuf>,
    pub store_file: Option<PathBuf>,
    pub store_variables: Vec<OsString>,
}

pub(crate) struct WorkspaceBounds {
    pub folder: PathBuf,
    /// The checkout that the workspace is made from.
    pub users_checkout: PathBuf,
    pub users_git_folder: PathBuf,
    /// An unconfined ancestor would run what is written to its workspace, so such a one is only read.
    pub is_writable: bool,
}
