//! Applying a record: the only way in which a tree's state changes. Live decisions and recovery both go through it.

mod creating;
mod ending;
mod footprint;
mod inbox;
mod location;
mod order;
mod record;
mod retry;
mod runs;
mod saved;
mod status;
mod traces;
mod waits;

pub use self::record::{reconstruct, reconstruct_children};

/// Why a record cannot follow the state. It becomes an [`Error::Damaged`](crate::Error::Damaged) that names the record.
type Misfit = std::borrow::Cow<'static, str>;
type Applied<T = ()> = Result<T, Misfit>;

const NOT_OPEN: &str = "its turn or its wait is not open";
const NOT_IN_INBOX: &str = "it names a message that is not in the inbox";

#[cfg(test)]
pub(super) mod tests;
