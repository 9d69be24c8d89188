//! How records, status rows and summaries are written as bytes, and read back.

mod checked;
pub(super) mod page;
pub(crate) mod row;
pub(crate) mod summary;
