//! What all requests to the live page share.

use std::{sync::Arc, time::Duration};

use axum::extract::State;
use subagents::observe::Observer;

use super::background::{Changes, Commands, Findings, Followers, Replies, Tasks};
use crate::args::Options;

pub struct App {
    pub options: Options,
    /// The pages read through this. Each action opens the store for itself, to write.
    pub observer: Observer,
    pub port: u16,
    /// The secret that is the first part of every path.
    pub token: String,
    pub tasks: Arc<Followers<Tasks>>,
    pub changes: Arc<Followers<Changes>>,
    pub findings: Arc<Followers<Findings>>,
    pub commands: Commands,
    pub replies: Replies,
}

pub type Shared = State<Arc<App>>;

impl App {
    pub fn new(options: &Options, observer: Observer, port: u16, token: String, silence: Duration) -> Self {
        Self {
            options: options.clone(),
            port,
            token,
            tasks: Followers::new(&observer, Tasks),
            changes: Followers::new(&observer, Changes),
            findings: Followers::new(&observer, Findings { options: options.clone(), silence }),
            commands: Commands::new(options, &observer),
            replies: Replies::default(),
            observer,
        }
    }
}
