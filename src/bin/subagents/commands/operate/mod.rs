//! The commands that change a tree from outside, for a person: `send`, `cancel`, `close`, `answer`, `delete` and `prune`.

mod act;
mod answer;
mod remove;

pub use self::{
    act::{Verb, act_on_agent, print_status},
    answer::{answer, answer_typed, yes_or_no},
    remove::{delete, prune},
};
