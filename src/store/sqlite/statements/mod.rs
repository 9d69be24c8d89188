//! The SQL behind each method of the store. The caller of a function that writes has begun the transaction.

pub(super) mod commit;
pub(super) mod gates;
pub(super) mod mail;
pub(super) mod reads;
mod recent;
pub(super) mod roots;
pub(super) mod workers;
