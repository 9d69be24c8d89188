//! [`Turn`], which is all that a runner is given. Each file adds the methods for one job.

mod checking;
mod definition;
mod entry_reader;
mod workspace;

// The page of `Turn` shows these groups in this order, and the empty lines keep rustfmt from sorting them.
mod identity;

mod inbox;

mod reports;

mod entries;

mod ending;

mod folder;

mod confinement;

mod secrets;

mod permissions;

mod budget;

pub use self::definition::Turn;
