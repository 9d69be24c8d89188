//! What the plain values say.

mod outcomes;
mod requests;
