//! What a snapshot unloads, and what is loaded again. In tests a part has two agents, so agent 7 is in part 3.

mod loads;
mod saving;
mod stays;
mod stored;
