//! Stores that are full, foreign or out of reach.
