//! Saving an agent's work to its branch, showing that work, and removing its folder.

mod changed_files;
mod diff;
mod markers;
mod position;
mod remove;
pub(super) mod restore;
mod strays;
mod work;
