//! Agent files.
