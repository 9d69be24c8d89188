//! One tree in this process: the task that drives its ownership machine, and the actors that run its turns.

mod driver;
mod live_turns;
mod load;
mod manager;
mod manager_table;
mod task;
mod turn_actor;
mod workspace_jobs;

pub(super) use self::task::handle_of;
