//! The tasks and actors of one process, around the two pure machines. `docs/internals/architecture.md` has the map.
//!
//! Each folder uses only those above it in this table.
//!
//! | Folder | Job |
//! |---|---|
//! | `shared` | The state that all of a Runtime's tasks share. |
//! | `tree` | One tree's task, and the actors that run its turns. |
//! | `background` | The tasks that serve all trees. |
//! | `host` | What a host or an operator holds. |

mod background;
mod host;
mod shared;
mod tree;

pub use self::host::{Operator, Root, Runtime, RuntimeBuilder};
