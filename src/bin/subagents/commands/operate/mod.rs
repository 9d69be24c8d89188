//! The commands that change a tree from outside, for a person: `send`, `cancel`, `close`, `answer`, `signal`, `gate`,
//! `delete` and `prune`.

mod act;
mod answer;
mod gate;
mod remove;
mod signal;

pub use self::{
    act::{Verb, act_on_agent, print_status},
    answer::{Verdict, answer, answer_typed},
    gate::set_gate,
    remove::{delete, prune},
    signal::signal,
};
