//! `mcp --project`: serving the project in which a host was started, whichever that is.

use std::path::Path;

use crate::{
    Failure,
    args::{Mcp, Options},
};

/// Makes the project's top this process's folder, and its name the root's. Projects may share a store other than the
/// default one, so there two folders of one name get different roots.
pub fn enter(options: &Options, mcp: &mut Mcp) -> Result<(), Failure> {
    let Some(folder) = &mcp.project else { return Ok(()) };
    let folder = folder.canonicalize().map_err(|error| format!("--project {}: {error}", folder.display()))?;
    let top = top_of_project(&folder);
    std::env::set_current_dir(top)?;
    if mcp.root.is_none() {
        let name = top.file_name().map_or("mcp".into(), |name| name.to_string_lossy());
        let checksum = crc32fast::hash(top.as_os_str().as_encoded_bytes());
        mcp.root = Some(if options.is_default_store { name.into() } else { format!("{name}-{checksum:08x}") });
    }
    Ok(())
}

/// Gives the nearest folder in the repository that has agent files, or else the repository's top.
fn top_of_project(folder: &Path) -> &Path {
    let Some(repository) = folder.ancestors().find(|folder| folder.join(".git").exists()) else { return folder };
    let has_agents =
        |folder: &&Path| ["agents", ".claude/agents", ".codex/agents"].iter().any(|name| folder.join(name).is_dir());
    folder.ancestors().take_while(|folder| folder.starts_with(repository)).find(has_agents).unwrap_or(repository)
}
