//! Turning a command into one that runs confined.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    io::{Error, Result},
    path::Path,
    process::Command,
};

use fs_err as fs;
use tempfile::TempDir;

use super::{
    caches,
    installation::Installation,
    interface::{Bounds, ProgramNeeds},
    plan::{Files, Network, Plan},
};
use crate::{
    program::{SANDBOX_VARIABLE, temp_folder},
    secrets::looks_secret,
};

/// The package would also keep private networks from its proxy, and they could then not be reached at all.
const WITHOUT_PROXY: &str = "localhost,127.0.0.1,::1";
/// The launcher needs these of this process, if the machine has its own way out.
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// Confines the programs of one run. It must outlive them.
pub(crate) struct Launcher {
    installation: Installation,
    /// This folder has the scripts, the package's sockets and the list of what was blocked. No agent can write to it.
    control: TempDir,
}

impl Launcher {
    pub fn new() -> Result<Self> {
        let installation = Installation::find()?;
        let control = temp_folder()?;
        fs::write(control.path().join("launch.mjs"), include_str!("launch.mjs"))?;
        fs::write(control.path().join("enter.sh"), include_str!("enter.sh"))?;
        Ok(Self { installation, control })
    }

    /// Gives a command that runs the words of `inner` confined, in its folder and with its variables.
    pub fn confine(&self, inner: &Command, bounds: &Bounds, needs: &ProgramNeeds) -> Result<Command> {
        caches::make_scratch(&bounds.scratch)?;
        let plan = Plan {
            package: self.installation.package.clone(),
            control: self.control.path().into(),
            folder: std::path::absolute(inner.get_current_dir().unwrap_or(Path::new(".")))?,
            network: Network::of(bounds, needs)?,
            files: Files::of(bounds, needs, &self.installation)?,
        };
        let mut outer = Command::new(&self.installation.node);
        outer.arg(self.control.path().join("launch.mjs")).arg(inner.get_program()).args(inner.get_args());
        outer.current_dir(self.control.path());
        outer.env(SANDBOX_VARIABLE, serde_json::to_string(&plan).map_err(Error::other)?);
        outer.env("SUBAGENTS_SANDBOX_GIT", git_settings(&bounds.scratch));
        self.show_large_files(&mut outer, bounds)?;
        set_variables(&mut outer, inner, bounds, needs);
        Ok(outer)
    }

    /// Git LFS takes the files that its own storage lacks from an `lfs` beside any folder of objects that git borrows.
    fn show_large_files(&self, outer: &mut Command, bounds: &Bounds) -> Result<()> {
        let Some(workspace) = &bounds.workspace else { return Ok(()) };
        let users_storage = workspace.users_git_folder.join("lfs");
        if !users_storage.is_dir() {
            return Ok(());
        }
        let no_objects = self.control.path().join("objects");
        if fs::create_dir(&no_objects).is_ok() {
            fs::os::unix::fs::symlink(users_storage, self.control.path().join("lfs"))?;
        }
        outer.env("SUBAGENTS_SANDBOX_OBJECTS", no_objects);
        Ok(())
    }

    /// What the sandbox has blocked so far, in order, each in words such as `connect to pypi.org:443`.
    pub fn blocked(&self) -> Vec<String> {
        let listed = fs::read_to_string(self.control.path().join("blocked")).unwrap_or_default();
        listed.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(String::from).collect()
    }
}

/// Git's settings inside the sandbox, as `GIT_CONFIG_PARAMETERS` has them. The user's keys are hidden, so nothing is signed.
/// Their storage for Git LFS cannot be written, so the agent has its own.
fn git_settings(scratch: &Path) -> String {
    let storage = scratch.join("lfs").to_string_lossy().replace('\'', r"'\''");
    format!("'commit.gpgsign=false' 'tag.gpgsign=false' 'lfs.storage={storage}'")
}

fn set_variables(outer: &mut Command, inner: &Command, bounds: &Bounds, needs: &ProgramNeeds) {
    let mut inside: BTreeMap<OsString, OsString> = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        let text = name.to_string_lossy();
        let is_needed = needs.secrets.iter().any(|needed| *needed == text);
        let is_proxy = PROXY_VARIABLES.iter().any(|proxy| proxy.eq_ignore_ascii_case(&text));
        let is_secret = looks_secret(&text, &value.to_string_lossy()) && !is_needed && !is_proxy;
        if is_secret || bounds.store_variables.contains(&name) {
            outer.env_remove(&name);
        } else if name == "NODE_OPTIONS" {
            // These are meant for the agent's project, and could keep the launcher from starting.
            outer.env_remove(&name);
            inside.insert(name, value);
        }
    }
    for (name, folder) in caches::variables(&bounds.scratch) {
        inside.insert(name.into(), folder.into());
    }
    for name in ["NO_PROXY", "no_proxy"] {
        inside.insert(name.into(), WITHOUT_PROXY.into());
    }
    for (name, value) in inner.get_envs() {
        if let Some(value) = value {
            inside.insert(name.into(), value.into());
        } else {
            inside.remove(name);
            outer.env_remove(name);
        }
    }
    for (place, (name, value)) in inside.iter().enumerate() {
        let assignment = [name.as_os_str(), value].join(OsStr::new("="));
        outer.env(format!("SUBAGENTS_SANDBOX_SET_{place}"), assignment);
    }
}
