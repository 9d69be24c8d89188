//! The commands that run a tree's turns and print what came of them: `run`, `resume`, `retry` and `send --wait`.

mod announce_asks;
mod children;
mod inputs;
mod resume;
mod retrying;
mod run;
mod send;
mod shortfall;

pub use self::{
    resume::{resume, retry},
    run::{run, run_inside_agent},
    send::send,
};
