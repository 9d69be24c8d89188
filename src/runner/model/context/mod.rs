//! Keeping a conversation within its model's context.

pub(super) mod cut_input;
pub(super) mod shorten;
pub(super) mod size;
