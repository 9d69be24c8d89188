//! The SQL behind each method of the store. Each function sends one statement, which is its own transaction.

pub(super) mod commit;
pub(super) mod gates;
pub(super) mod mail;
pub(super) mod reads;
pub(super) mod roots;
pub(super) mod workers;
