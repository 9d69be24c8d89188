//! Running git, whichever repository it is in.

mod command;
pub(crate) mod commits;
pub(super) mod objects;
mod output;
mod supervisor;

pub(crate) use self::{
    command::Git,
    output::{SHA256_DIGITS, as_text, folders_above, is_object_id, join_list, short, split_list},
    supervisor::{Supervisor, supervise},
};
