//! What a view renders to.

use maud::{Markup, html};

use crate::{Failure, terminal::text::safe};

pub struct Content {
    pub title: String,
    pub body: Markup,
}

impl Content {
    /// What is shown in place of a view that cannot be read.
    pub fn problem(error: &Failure) -> Self {
        let why = match error.downcast_ref() {
            Some(subagents::Error::UnknownAgent { .. }) => {
                "The store has no such agent. Its tree may have been deleted.".into()
            }
            _ => safe(&error.to_string()),
        };
        let body = html! { h1 { "This cannot be shown" } p .failed role="alert" { (why) } };
        Self { title: "Error".into(), body }
    }
}
