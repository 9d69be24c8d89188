//! What a view renders to.

use maud::{Markup, html};

use crate::{Failure, terminal::text::safe};

pub struct Content {
    pub title: String,
    pub body: Markup,
}

impl Content {
    /// What is shown in place of a view that cannot be read.
    pub fn of_error(error: &Failure) -> Self {
        match error.downcast_ref() {
            Some(subagents::Error::UnknownAgent { id, .. }) => {
                Self::problem(&format!("The store has no root or agent {id:?}. Its tree may have been deleted."))
            }
            _ => Self::problem(&error.to_string()),
        }
    }

    pub fn problem(why: &str) -> Self {
        let body = html! {
            h1 { "This cannot be shown" }
            p .failed role="alert" { (safe(why)) }
            p { a href="." data-key="u" { "See all roots" } }
        };
        Self { title: "Error".into(), body }
    }
}
