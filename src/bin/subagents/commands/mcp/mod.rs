//! `mcp`, in each of its forms.

pub mod host_config;
pub mod no_tools;
pub mod project;
pub mod relay;
pub mod server;
