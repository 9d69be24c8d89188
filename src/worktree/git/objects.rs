//! Getting objects from one repository to another, safely beside a `git gc --prune=now` in either.

use std::{
    io::{ErrorKind, Result},
    path::{Path, PathBuf},
};

use fs_err as fs;

use super::command::Git;
use crate::worktree::disk;

/// The files of a pack. Git sees a pack once it has its index, so that comes last.
const PACK_FILES: [&str; 5] = ["pack", "promisor", "mtimes", "rev", "idx"];

/// Which objects are shared by hard links. The others are copied.
#[derive(Clone, Copy, PartialEq)]
pub enum Linking {
    All,
    Packs,
    Nothing,
}

/// Gives the object folder `to` all that `from` has. Unlike git's alternates, links and copies outlast a prune.
///
/// Read the refs first. All that they reach is then shared, though a `git gc` is at work: that writes a new pack before
/// it deletes what the pack replaces, so loose objects are taken first, and packs until none has gone meanwhile.
pub fn share(from: &Path, to: &Path, linking: Linking) -> Result<()> {
    let put_loose: Put = if linking == Linking::All { link_into } else { copy_into };
    let put_packed: Put = if linking == Linking::Nothing { copy_into } else { link_into };
    for folder in disk::list(from)? {
        // Loose objects are in folders that are named by the first two digits of their ids.
        let Some(name) = folder.file_name().filter(|name| name.len() == 2) else { continue };
        make_folder(&to.join(name))?;
        for object in disk::list(&folder)? {
            disk::if_found(put_loose(&object, &to.join(name)))?;
        }
    }
    make_folder(&to.join("pack"))?;
    let mut seen_before = Vec::new();
    loop {
        let indexes = pack_indexes(from)?;
        let mut has_all = true;
        for index in &indexes {
            let placed = disk::if_found(put_pack(index, &to.join("pack"), put_packed))?;
            if placed.is_none() {
                has_all = false;
            }
        }
        // An index that has no pack is left over from a crash, and will be there every time.
        if has_all || indexes == seen_before {
            return share_alternates(from, to);
        }
        seen_before = indexes;
    }
}

fn pack_indexes(objects: &Path) -> Result<Vec<PathBuf>> {
    let mut files = disk::list(&objects.join("pack"))?;
    files.retain(|file| {
        let is_draft = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"));
        !is_draft && file.extension().is_some_and(|extension| extension == "idx")
    });
    files.sort();
    Ok(files)
}

/// A way to put a file into a folder.
type Put = fn(&Path, &Path) -> Result<()>;

fn put_pack(index: &Path, folder: &Path, put: Put) -> Result<()> {
    for extension in PACK_FILES {
        let placed = put(&index.with_extension(extension), folder);
        if matches!(extension, "pack" | "idx") {
            placed?;
        } else {
            disk::if_found(placed)?;
        }
    }
    Ok(())
}

/// A file on another disk cannot be linked, and is copied.
fn link_into(file: &Path, folder: &Path) -> Result<()> {
    let link = folder.join(file.file_name().unwrap_or_default());
    match fs::hard_link(file, &link) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(error),
        Err(_) if link.exists() => Ok(()),
        Err(_) => {
            copy_into(file, folder)?;
            fs::File::open(link)?.sync_all()
        }
    }
}

/// The copy appears whole or not at all.
fn copy_into(file: &Path, folder: &Path) -> Result<()> {
    let name = folder.join(file.file_name().unwrap_or_default());
    if name.exists() {
        return Ok(());
    }
    let mut source = fs::File::open(file)?;
    let mut copy = tempfile::NamedTempFile::with_prefix_in(".subagents-", folder)?;
    std::io::copy(&mut source, &mut copy)?;
    copy.as_file().set_permissions(source.metadata()?.permissions())?;
    copy.persist(name)?;
    Ok(())
}

/// The repository may itself borrow objects from others.
fn share_alternates(from: &Path, to: &Path) -> Result<()> {
    let mut own = disk::read_text(&to.join("info/alternates"))?;
    for line in disk::read_text(&from.join("info/alternates"))?.lines() {
        let borrowed = from.join(line).to_string_lossy().into_owned();
        if !line.is_empty() && !line.starts_with('#') && !own.lines().any(|known| known == borrowed) {
            own.push_str(&format!("{borrowed}\n"));
            make_folder(&to.join("info"))?;
            fs::write(to.join("info/alternates"), &own)?;
        }
    }
    Ok(())
}

/// The folders above it are not made, so that a repository which has just been removed stays so.
fn make_folder(folder: &Path) -> Result<()> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// A pack that has arrived in a repository. No `git gc` deletes it until this is dropped, so make the refs first.
pub struct ProtectedPack {
    keep_file: PathBuf,
}

impl Drop for ProtectedPack {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.keep_file);
    }
}

/// Puts what `revisions` name, in the words of `git rev-list --stdin`, into the object folder `to`.
pub fn send(from: &Git, revisions: &str, scratch: &Path, to: &Path) -> Result<ProtectedPack> {
    let folder = tempfile::tempdir_in(scratch)?;
    let draft = folder.path().join("draft.pack");
    let words = ["pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"];
    from.feed_into(&words, revisions.as_bytes(), fs::File::create(&draft)?.into())?;
    fs::File::open(&draft)?.sync_all()?;
    // This works out each object's name from its content, so a damaged one cannot pass for another.
    let hash = from.text(&["index-pack", &draft.to_string_lossy()])?;
    let pack = folder.path().join(format!("pack-{hash}.pack"));
    for extension in ["pack", "idx"] {
        fs::rename(draft.with_extension(extension), pack.with_extension(extension))?;
    }

    let packs = to.join("pack");
    make_folder(&packs)?;
    let protected = ProtectedPack { keep_file: packs.join(format!("pack-{hash}.keep")) };
    fs::File::create(&protected.keep_file)?;
    put_pack(&pack, &packs, link_into)?;
    fs::File::open(&packs)?.sync_all()?;
    Ok(protected)
}
