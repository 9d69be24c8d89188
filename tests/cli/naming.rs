//! Naming an agent, and joining a root that is at work.
