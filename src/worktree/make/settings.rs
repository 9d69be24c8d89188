//! Making a new repository behave like the user's: its settings, hooks, ignore rules and filters' keys.

use std::{
    fmt::Write,
    io::Result,
    path::{Path, PathBuf},
};

use fs_err as fs;

use crate::worktree::{disk, git::Git, repository::git_folder_of};

/// What we set, whatever the user has. A `gc` would give each agent a copy of the objects that they now share.
const OURS: &str = "[core]\n\tsplitIndex = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

/// One of the user's settings.
struct Setting {
    scope: String,
    file: PathBuf,
    key: String,
    value: String,
}

/// The user's repository, as git sees it from their checkout.
pub struct UserSettings {
    pub top: PathBuf,
    pub git_folder: PathBuf,
    settings: Vec<Setting>,
}

impl UserSettings {
    pub fn read(top: &Path, git_folder: &Path, git: &Git) -> Result<Self> {
        let listed = git.text(&["config", "--list", "--null", "--show-scope", "--show-origin"])?;
        let fields: Vec<&str> = listed.split('\0').collect();
        let mut settings = Vec::new();
        for [scope, origin, entry] in fields.as_chunks().0 {
            let Some(file) = origin.strip_prefix("file:") else { continue };
            let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
            settings.push(Setting {
                scope: (*scope).into(),
                file: top.join(file),
                key: key.into(),
                value: value.into(),
            });
        }
        Ok(Self { top: top.into(), git_folder: git_folder.into(), settings })
    }

    /// `new` is a git folder that `git init` has just made.
    pub fn copy_to(&self, new: &Path) -> Result<()> {
        // What `git init` found out about this disk comes last, and so wins.
        let initial = fs::read_to_string(new.join("config"))?;
        fs::write(new.join("config"), format!("{}{OURS}{initial}", self.config()))?;

        fs::create_dir_all(new.join("info"))?;
        for name in ["info/exclude", "info/attributes", "shallow"] {
            disk::if_found(fs::copy(self.git_folder.join(name), new.join(name)))?;
        }
        if let Some(checkouts_own) = git_folder_of(&self.top)? {
            disk::if_found(fs::copy(checkouts_own.join("info/sparse-checkout"), new.join("info/sparse-checkout")))?;
        }
        self.copy_hooks(&new.join("hooks"))?;
        self.link_filters_folders(new)
    }

    /// The setting that has the user's hooks run, if they are in a folder that git ignores, as husky's are.
    pub fn hooks_setting(&self, workspace: &Path) -> Option<String> {
        let folder = Path::new(self.value("core.hookspath")?);
        let is_left_behind = folder.is_relative() && self.top.join(folder).is_dir() && !workspace.join(folder).is_dir();
        is_left_behind.then(|| format!("[core]\n\thooksPath = {}\n", quoted(&self.top.join(folder))))
    }

    fn config(&self) -> String {
        let mut config = String::from("[include]\n");
        for file in self.files_to_include() {
            let _ = writeln!(config, "\tpath = {}", quoted(&file));
        }
        // The agent's large files must outlast its folder.
        let large_files = self.git_folder.join(self.value("lfs.storage").unwrap_or("lfs"));
        let _ = writeln!(config, "[lfs]\n\tstorage = {}", quoted(&large_files));
        for Setting { key, value, .. } in &self.settings {
            let is_address = key.starts_with("remote.") && (key.ends_with(".url") || key.ends_with(".pushurl"));
            if is_address && (value.starts_with("./") || value.starts_with("../")) {
                let _ = writeln!(config, "[url {}]", quoted(&self.top.join(value)));
                let _ = writeln!(config, "\tinsteadOf = {}", quoted(Path::new(value)));
            }
        }
        config
    }

    /// The repository's own files, and those that the user includes only for repositories in certain folders.
    fn files_to_include(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for [condition, next] in self.settings.array_windows() {
            let is_included = next.scope == condition.scope && next.file != condition.file;
            if condition.key.starts_with("includeif.gitdir") && is_included {
                files.push(next.file.clone());
            }
        }
        files.push(self.git_folder.join("config"));
        if let Some(of_checkout) = self.settings.iter().find(|setting| setting.scope == "worktree") {
            files.push(of_checkout.file.clone());
        }
        files
    }

    /// Hooks are copied and not linked, so that a tool which installs hooks changes only the agent's.
    fn copy_hooks(&self, to: &Path) -> Result<()> {
        fs::create_dir_all(to)?;
        for hook in disk::list(&self.git_folder.join("hooks"))? {
            if hook.extension().is_some_and(|extension| extension == "sample") {
                continue;
            }
            let copy = to.join(hook.file_name().unwrap_or_default());
            if !hook.is_symlink() {
                disk::copy(&hook, &copy)?;
            } else if let Ok(script) = hook.canonicalize() {
                disk::symlink(&script, &copy)?;
            }
        }
        Ok(())
    }

    /// git-crypt and transcrypt keep their keys in the git folder, under their filter's name.
    fn link_filters_folders(&self, new: &Path) -> Result<()> {
        for setting in &self.settings {
            let Some(filter_key) = setting.key.strip_prefix("filter.") else { continue };
            let Some((name, _)) = filter_key.rsplit_once('.') else { continue };
            let keys = self.git_folder.join(name);
            if !name.contains('/') && keys.is_dir() && !disk::exists(&new.join(name)) {
                disk::symlink(&keys, &new.join(name))?;
            }
        }
        Ok(())
    }

    /// As in git, the last setting of a key counts.
    fn value(&self, key: &str) -> Option<&str> {
        let setting = self.settings.iter().rfind(|setting| setting.key == key)?;
        Some(&setting.value)
    }
}

/// A path as a value in a file of git's settings.
fn quoted(path: &Path) -> String {
    let escaped = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("\"{escaped}\"")
}
