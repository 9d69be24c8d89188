//! Finding Node.js and the package.

use std::{
    io::{Error, Result},
    path::{Path, PathBuf},
};

pub(super) const HOW_TO_INSTALL: &str = if cfg!(target_os = "linux") {
    "install it with `npm install -g @anthropic-ai/sandbox-runtime`, and the system's packages bubblewrap, socat and ripgrep"
} else {
    "install it with `npm install -g @anthropic-ai/sandbox-runtime`"
};
const PACKAGE_VARIABLE: &str = "SUBAGENTS_SRT";

pub(super) struct Installation {
    pub node: PathBuf,
    pub package: PathBuf,
}

impl Installation {
    pub fn find() -> Result<Self> {
        let package = package()?;
        let node =
            on_path("node").ok_or_else(|| Error::other("the sandbox needs Node.js; install version 22 or later"))?;
        Ok(Self { node, package })
    }
}

fn package() -> Result<PathBuf> {
    let is_package = |folder: &Path| folder.join("dist/sandbox/sandbox-manager.js").is_file();
    if let Some(named) = std::env::var_os(PACKAGE_VARIABLE).filter(|named| !named.is_empty()) {
        let folder = std::path::absolute(named)?;
        if !is_package(&folder) {
            let folder = folder.display();
            return Err(Error::other(format!("{PACKAGE_VARIABLE} names {folder}, which is not the folder of srt")));
        }
        return Ok(folder);
    }
    let Some(command) = on_path("srt") else {
        return Err(Error::other(format!("the sandbox needs `srt`, which is not installed; {HOW_TO_INSTALL}")));
    };
    // npm's command is a link to `dist/cli.js`.
    match command.canonicalize()?.ancestors().nth(2) {
        Some(folder) if is_package(folder) => Ok(folder.into()),
        _ => Err(Error::other(format!(
            "{} does not lead to the npm package @anthropic-ai/sandbox-runtime; set {PACKAGE_VARIABLE} to that package's \
             folder",
            command.display()
        ))),
    }
}

/// A relative entry of the PATH is passed over, since an agent may have written to that folder.
fn on_path(program: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let mut files = std::env::split_paths(&folders).map(|folder| folder.join(program));
    files.find(|file| file.is_absolute() && file.is_file())
}
