//! The address of a tree in this process, and the messages that the tree takes.

mod common;
mod message;
mod tree_handle;

pub(crate) use self::{
    common::Common,
    message::{Diagnosis, Guard, TreeMessage},
    tree_handle::{Envelope, TreeHandle, WeakTreeHandle},
};
