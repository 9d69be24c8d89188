//! What `launch.mjs` is to set up for one program.

use std::{
    collections::BTreeSet,
    io::{Error, Result},
    path::PathBuf,
};

use serde::Serialize;

use super::{
    hidden::{self, existing, is_inside},
    installation::Installation,
    interface::{Bounds, ProgramNeeds},
};
use crate::{
    spec::sandbox::{Host, expand_home},
    text::quote,
};

/// In a folder that a policy opens, these say what git, a coding agent or we run outside the sandbox.
const RUN_OUTSIDE: [&str; 8] =
    [".git", ".subagents", ".claude", ".codex", ".gemini", ".opencode", ".mcp.json", "opencode.json"];
/// The package lets every program write here, so agents would share it with one another and with Claude Code.
const SHARED_TEMPORARY_FOLDER: &str = "/tmp/claude";

#[derive(Serialize)]
pub(super) struct Plan {
    pub package: PathBuf,
    /// The launcher's own folder.
    pub control: PathBuf,
    /// Where the program starts.
    pub folder: PathBuf,
    #[serde(flatten)]
    pub network: Network,
    #[serde(flatten)]
    pub files: Files,
}

#[derive(Default, Serialize)]
pub(super) struct Network {
    hosts: BTreeSet<String>,
    /// The allowed ports of this machine.
    ports: BTreeSet<u16>,
}

impl Network {
    pub fn of(bounds: &Bounds, needs: &ProgramNeeds) -> Result<Self> {
        let mut network = Self::default();
        for entry in bounds.policy.hosts.iter().chain(&needs.hosts) {
            let host = Host::read(entry).map_err(Error::other)?;
            match host.port {
                Some(port) if host.is_this_machine() => network.ports.insert(port),
                _ => network.hosts.insert(entry.clone()),
            };
        }
        Ok(network)
    }
}

#[derive(Serialize)]
pub(super) struct Files {
    hidden: Vec<PathBuf>,
    /// These are read even inside what is hidden.
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    /// These are not written even inside what is writable. Each exists, or the package would make a placeholder for it.
    read_only: Vec<PathBuf>,
}

impl Files {
    pub fn of(bounds: &Bounds, needs: &ProgramNeeds, installation: &Installation) -> Result<Self> {
        let mut readable = hidden::exceptions(bounds);
        readable.extend(existing(needs.reads.clone()));
        let mut hidden = hidden::paths(bounds);
        hidden.retain(|path| !readable.contains(path));

        let mut writable = vec![bounds.scratch.clone(), bounds.own_folder.clone()];
        let mut read_only = vec![SHARED_TEMPORARY_FOLDER.into()];
        if let Some(home) = std::env::home_dir() {
            // The package opens these two as well.
            read_only.extend([home.join(".npm/_logs"), home.join(".claude/debug")]);
        }
        if let Some(workspace) = &bounds.workspace
            && workspace.is_writable
        {
            writable.push(workspace.folder.clone());
            // The packs are hard links to the user's own.
            read_only.push(workspace.folder.join(".git/objects/pack"));
        }
        for path in &bounds.policy.write {
            let folder = writable_folder(path, bounds)?;
            read_only.extend(RUN_OUTSIDE.iter().map(|name| folder.join(name)));
            read_only.extend(run_by_us(bounds, installation).into_iter().filter(|ours| ours.starts_with(&folder)));
            writable.push(folder);
        }
        let mut read_only = existing(read_only);
        // To name a path that is hidden would bring it back.
        read_only.retain(|path| is_inside(path, &readable) || !is_inside(path, &hidden));
        Ok(Self { hidden, readable, writable: existing(writable), read_only })
    }
}

fn writable_folder(path: &str, bounds: &Bounds) -> Result<PathBuf> {
    let refuse = |why: &str| Error::other(format!("the sandbox's path {} {why}", quote(path)));
    let folder = expand_home(path).canonicalize().map_err(|_| refuse("does not exist; make it"))?;
    // The launchers of all confined programs are there.
    if std::env::temp_dir().canonicalize()?.starts_with(&folder) {
        return Err(refuse(
            "has the temporary files of this process; name a folder inside it, or have the agent use $TMPDIR",
        ));
    }
    // Our git saves and merges with the user's settings, and runs the filters of their checkout.
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
    let settings = std::env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let settings = settings.canonicalize().unwrap_or(settings);
    if home.join(".gitconfig").starts_with(&folder) || settings.join("git/config").starts_with(&folder) {
        return Err(refuse("has your settings for git; name a folder inside it"));
    }
    if let Some(workspace) = &bounds.workspace
        && (workspace.users_checkout.starts_with(&folder) || folder.starts_with(&workspace.users_git_folder))
    {
        return Err(refuse("opens the repository that the agent's workspace is made from; name another folder"));
    }
    Ok(folder)
}

/// The programs and the settings that this process runs outside the sandbox.
fn run_by_us(bounds: &Bounds, installation: &Installation) -> Vec<PathBuf> {
    let mut paths = bounds.guarded.clone();
    paths.extend(
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute()),
    );
    paths.extend(std::env::current_exe());
    paths.push(installation.node.clone());
    paths.extend(std::env::current_dir().unwrap_or_default().ancestors().map(|folder| folder.join(".git")));
    paths.extend(bounds.workspace.iter().map(|workspace| workspace.users_git_folder.clone()));
    // The package loads others from beside it.
    let packages = installation.package.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    paths.push(packages.unwrap_or(&installation.package).into());
    existing(paths)
}
