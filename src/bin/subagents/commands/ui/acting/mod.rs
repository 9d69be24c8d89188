//! What the page's buttons do.

mod fields;
mod follow_up;
mod merging;
mod request;
mod running;
mod verbs;

pub use self::{fields::MAX_BODY_BYTES, request::act};
