//! Finding out, before a run, whether the sandbox starts on this machine.

use std::{io, process::Command, time::Duration};

use super::{
    credentials,
    installation::HOW_TO_INSTALL,
    interface::{Bounds, ProgramNeeds},
    launcher::Launcher,
};
use crate::{
    Error, Result, Sandbox,
    program::{Daemons, capture, temp_folder},
    spec::sandbox::expand_home,
    text::last_bytes,
    worktree::after,
};

const LONGEST_TRIAL: Duration = Duration::from_secs(60);
const OUTPUT_BYTES: usize = 1000;
const ABOUT_NAMESPACES: &str = "bubblewrap needs user namespaces. On Ubuntu 24.04 and later, give it an AppArmor profile, or \
    run `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. A container must be started with the right to make \
    them";

impl Sandbox {
    /// Runs a program that does nothing under this policy. Call this before a run, so that no turn fails for want of a
    /// sandbox. It also logs a warning for a credential that is in the way, or that stays readable. It needs Unix, and the feature `workspaces`.
    ///
    /// # Errors
    /// [`Error::Setup`], which says what to install or to change, or as for [`validate`](Self::validate).
    pub async fn try_out(&self) -> Result<()> {
        self.validate()?;
        self.warn_of_credentials().await;
        self.run_nothing().await.map_err(|error| Error::setup(error.to_string()))
    }

    async fn warn_of_credentials(&self) {
        for file in credentials::registry_files_to_hide() {
            if !self.read.iter().any(|path| file.starts_with(expand_home(path))) {
                tracing::warn!(
                    "{} has a credential, so confined agents see neither that nor your choice of registry; add the file to the \
                     sandbox's `read` if they need it",
                    file.display()
                );
            }
        }
        let mut git = Command::new("git");
        git.args(["--no-pager", "config", "--list"]);
        if let Ok(listed) = capture(git, Daemons::Kill, after(LONGEST_TRIAL)).await
            && let Some(key) = credentials::in_git_settings(&listed.output)
        {
            tracing::warn!(
                "your git setting {key} has a credential, which confined agents can read; use a credential helper"
            );
        }
    }

    async fn run_nothing(&self) -> io::Result<()> {
        let launcher = Launcher::new()?;
        let folder = temp_folder()?;
        let bounds = Bounds {
            policy: self.clone(),
            workspace: None,
            all_workspaces: folder.path().into(),
            own_folder: folder.path().join("own"),
            scratch: folder.path().join("scratch"),
            guarded: Vec::new(),
            store_file: None,
            store_variables: Vec::new(),
        };
        let command = launcher.confine(&Command::new("true"), &bounds, &ProgramNeeds::default())?;
        let ran = capture(command, Daemons::Kill, after(LONGEST_TRIAL)).await?;
        let Some(failure) = ran.failure else { return Ok(()) };
        let said = last_bytes(ran.output.trim().trim_start_matches("the sandbox cannot start: "), OUTPUT_BYTES);
        let is_about_namespaces = ["bwrap:", "namespace", "uid_map", "uid map"].iter().any(|sign| said.contains(sign));
        let remedy = if is_about_namespaces { ABOUT_NAMESPACES } else { HOW_TO_INSTALL };
        Err(io::Error::other(format!("the sandbox cannot start: {said} ({failure}); {remedy}")))
    }
}
