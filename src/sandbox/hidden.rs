//! What a confined agent cannot read.

use std::path::{Path, PathBuf};

use super::{credentials, interface::Bounds};
use crate::spec::sandbox::expand_home;

/// Where credentials usually are, from the home folder.
#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    // Keys, and stores of passwords
    ".ssh", ".gnupg", ".netrc", ".password-store", ".local/share/keyrings", ".config/op", ".config/sops", ".vault-token",
    // Clouds
    ".aws", ".azure", ".config/gcloud", ".oci", ".kube", ".docker", ".config/containers/auth.json", ".terraform.d",
    ".terraformrc", ".config/rclone", ".s3cfg", ".fly", ".config/doctl",
    // Git's hosts
    ".git-credentials", ".config/git/credentials", ".config/gh", ".config/hub", ".config/glab-cli",
    ".config/github-copilot",
    // Registries of packages
    ".pypirc", ".config/pypoetry/auth.toml", ".local/share/uv/credentials", ".cargo/credentials", ".cargo/credentials.toml",
    ".gem/credentials",
    ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
    // Databases
    ".pgpass", ".pg_service.conf", ".my.cnf",
    // Coding agents, with their logins and their other sessions
    ".claude", ".claude.json", ".codex", ".gemini", ".local/share/opencode", ".config/opencode",
    // Shells, whose files often export keys
    ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".config/fish", ".env", ".bash_history",
    ".zsh_history", ".local/share/fish", ".bash_aliases", ".bash_login", ".bashrc.local", ".zshrc.local", ".envrc", ".secrets",
    // Browsers
    ".mozilla", ".config/google-chrome", ".config/chromium", "Library/Application Support/Google/Chrome",
    "Library/Application Support/Firefox", "Library/Cookies",
];
/// The variables that name another place for one of those.
const MOVED_BY: [&str; 9] = [
    "AWS_SHARED_CREDENTIALS_FILE",
    "CLAUDE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "CODEX_HOME",
    "DOCKER_CONFIG",
    "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "PGPASSFILE",
];

/// The hidden files and folders that exist, with links followed.
pub(super) fn paths(bounds: &Bounds) -> Vec<PathBuf> {
    let mut paths = vec![bounds.all_workspaces.clone()];
    if let Some(home) = std::env::home_dir() {
        paths.extend(IN_HOME.iter().map(|name| home.join(name)));
    }
    paths.extend(credentials::registry_files_to_hide());
    if let Some(settings) = std::env::var_os("XDG_CONFIG_HOME") {
        let names = IN_HOME.iter().filter_map(|name| name.strip_prefix(".config/"));
        paths.extend(names.map(|name| Path::new(&settings).join(name)));
    }
    for value in MOVED_BY.iter().filter_map(std::env::var_os) {
        paths.extend(std::env::split_paths(&value));
    }
    if let Some(store) = &bounds.store_file {
        paths.extend(files_of_store(store).unwrap_or_default());
    }
    existing(paths)
}

/// The names of a store's journal, locks and logs start with its own.
fn files_of_store(store: &Path) -> Option<Vec<PathBuf>> {
    let store = store.canonicalize().ok()?;
    let start = format!("{}-", store.file_name()?.display());
    let mut files = vec![store.clone()];
    for entry in store.parent()?.read_dir().ok()?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(&start) {
            files.push(entry.path());
        }
    }
    Some(files)
}

/// What the agent reads even if it is inside something hidden.
pub(super) fn exceptions(bounds: &Bounds) -> Vec<PathBuf> {
    let mut paths = vec![bounds.own_folder.clone(), bounds.scratch.clone()];
    if let Some(workspace) = &bounds.workspace {
        paths.push(workspace.folder.clone());
    }
    paths.extend(bounds.policy.read.iter().map(|path| expand_home(path)));
    existing(paths)
}

/// What the sandbox lets a program read, for a tool that runs outside it.
pub(crate) struct Readable {
    hidden: Vec<PathBuf>,
    exceptions: Vec<PathBuf>,
}

impl Readable {
    pub fn within(bounds: &Bounds) -> Self {
        let mut hidden = paths(bounds);
        // This process's own variables are there.
        hidden.push("/proc".into());
        Self { hidden, exceptions: exceptions(bounds) }
    }

    pub fn has(&self, file: &Path) -> bool {
        let Ok(file) = file.canonicalize() else { return false };
        is_inside(&file, &self.exceptions) || !is_inside(&file, &self.hidden)
    }
}

/// The paths that exist, with links followed.
pub(super) fn existing(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

pub(super) fn is_inside(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}
