//! From a model's name to its provider, its address and its wire format.

pub(super) mod address;
pub(super) mod provider;
pub(super) mod route;
