//! The temporary folder and the package caches that a confined agent has for itself.
//!
//! The user's own caches hold code that runs outside later, so no confined agent writes to them.

use std::{
    io::Result,
    path::{Path, PathBuf},
};

use fs_err as fs;

/// Each variable, and the folder in the scratch folder that it names. uv, pip, Poetry, Go's builds and Deno follow
/// `XDG_CACHE_HOME`.
const FOLDERS: [(&str, &str); 18] = [
    ("TMPDIR", "tmp"),
    ("XDG_CACHE_HOME", "cache"),
    ("XDG_STATE_HOME", "state"),
    ("UV_CACHE_DIR", "cache/uv"),
    ("PIP_CACHE_DIR", "cache/pip"),
    ("PRE_COMMIT_HOME", "cache/pre-commit"),
    ("npm_config_cache", "cache/npm"),
    ("pnpm_config_store_dir", "cache/pnpm"),
    ("YARN_CACHE_FOLDER", "cache/yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", "cache/bun"),
    ("NODE_COMPILE_CACHE", "cache/node"),
    ("CARGO_HOME", "cargo"),
    ("GOPATH", "go"),
    ("GOMODCACHE", "go/pkg/mod"),
    ("GOCACHE", "cache/go-build"),
    ("GRADLE_USER_HOME", "gradle"),
    ("NUGET_PACKAGES", "cache/nuget"),
];

pub(super) fn variables(scratch: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    FOLDERS.into_iter().map(|(name, folder)| (name, scratch.join(folder)))
}

/// Once the folder is there, an agent may have put links into it. So nothing is written to it again.
pub(super) fn make_scratch(scratch: &Path) -> Result<()> {
    if scratch.exists() {
        return Ok(());
    }
    let above = scratch.parent().unwrap_or(scratch);
    fs::create_dir_all(above)?;
    let draft = tempfile::tempdir_in(above)?;
    for name in ["tmp", "cache", "state", "cargo"] {
        fs::create_dir(draft.path().join(name))?;
    }
    if let Some(cargo_home) = users_cargo_home() {
        for name in ["config.toml", "bin"] {
            if cargo_home.join(name).exists() {
                fs::os::unix::fs::symlink(cargo_home.join(name), draft.path().join("cargo").join(name))?;
            }
        }
    }
    match fs::rename(draft.path(), scratch) {
        // Another agent of the same workspace has just made it.
        Err(_) if scratch.exists() => Ok(()),
        renamed => renamed,
    }
}

fn users_cargo_home() -> Option<PathBuf> {
    match std::env::var_os("CARGO_HOME") {
        Some(folder) => Some(folder.into()),
        None => Some(std::env::home_dir()?.join(".cargo")),
    }
}
