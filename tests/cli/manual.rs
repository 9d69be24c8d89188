//! The shell examples of the manual do what it says.
