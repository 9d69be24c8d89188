//! What the server does apart from any one request.

mod commands;
mod followers;
mod replies;
mod sources;

pub use self::{
    commands::{ByRoot, Commands, LeftOut, Purpose, TreeCommands, Underway},
    followers::{Followers, Reading, Subscriptions},
    replies::{Refusal, Replies, Reply},
    sources::{Changes, Findings, Tasks},
};
