//! The commands that run a tree's turns and print what came of them: `run`, `resume`, `retry`, `merge` and `send --wait`.

mod announce_asks;
mod children;
mod inputs;
mod merge;
mod resume;
mod retrying;
mod run;
mod send;
mod shortfall;
mod tasks;

pub use self::{
    merge::merge,
    resume::{resume, retry},
    run::{run, run_inside_agent},
    send::send,
    tasks::run_tasks,
};
