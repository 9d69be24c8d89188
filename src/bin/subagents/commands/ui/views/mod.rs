//! The views, each of which has a URL.

mod activity;
mod agent;
mod attempts;
mod content;
mod conversation;
mod diff;
mod inbox;
mod journal;
mod reader;
mod review;
mod roots;
mod search;
mod sentences;
mod task_list;
mod tree;
mod view;

pub use self::{
    content::Content,
    inbox::count_open_asks,
    view::{Place, View},
};
