//! `subagents retry`.
