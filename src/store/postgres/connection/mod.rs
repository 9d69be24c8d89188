//! Reaching the server: reading its URL, checking its certificate, and the connections to it.

mod keys;
pub(super) mod listener;
pub(super) mod pool;
pub(super) mod tls;
pub(super) mod transactions;
pub(super) mod url;
