//! The reference names every command, flag, key and JSON field.
