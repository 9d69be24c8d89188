//! What all requests to the live page share.

use std::sync::Arc;

use axum::extract::State;
use subagents::observe::Observer;

use crate::args::Options;

pub struct App {
    pub options: Options,
    /// The pages read through this. Each action opens the store for itself, to write.
    pub observer: Observer,
    pub port: u16,
    /// The secret that is the first part of every path.
    pub token: String,
}

pub type Shared = State<Arc<App>>;
