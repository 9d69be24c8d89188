//! What a confined agent cannot read.

use std::path::{Path, PathBuf};

use super::interface::Bounds;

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
    ".npmrc", ".yarnrc.yml", ".pypirc", ".config/pypoetry/auth.toml", ".local/share/uv/credentials", ".cargo/credentials",
    ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml", ".gradle/gradle.properties",
    ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
    // Databases
    ".pgpass", ".pg_service.conf", ".my.cnf",
    // Coding agents, with their logins and their other sessions
    ".claude", ".claude.json", ".codex", ".gemini", ".local/share/opencode", ".config/opencode",
    // Shells, whose files often export keys
    ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".config/fish", ".env", ".bash_history",
    ".zsh_history", ".local/share/fish",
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
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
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
    paths.extend(bounds.policy.read.iter().map(|path| from_policy(path)));
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

/// A policy's path, with its `~` replaced.
pub(super) fn from_policy(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// Whether the sandbox would let a program read the file.
pub(crate) fn may_read(bounds: &Bounds, file: &Path) -> bool {
    let Ok(file) = file.canonicalize() else { return false };
    // This process's own variables are there.
    if file.starts_with("/proc") {
        return false;
    }
    let is_inside = |paths: Vec<PathBuf>| paths.iter().any(|path| file.starts_with(path));
    is_inside(exceptions(bounds)) || !is_inside(paths(bounds))
}
