//! The input is read as a PostgreSQL URL and as a file of MCP servers, and nothing is connected to or started. Nothing
//! panics, and the same text as a password reaches the driver as it is, in both forms of a URL.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/runner/model/tools/mcp/config.rs"]
mod config;
#[path = "../../src/store/postgres/connection/keys.rs"]
mod keys;
#[path = "../../src/store/postgres/connection/url.rs"]
mod url;

/// What the reader of URLs uses of TLS.
mod tls {
    pub enum Verification {
        None,
        AuthorityOnly,
        Full,
    }

    pub struct Trust {
        pub verification: Verification,
        pub authority_file: Option<std::path::PathBuf>,
    }
}

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use subagents::{Error, Result, StoreError, StoreErrorKind, store};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for server in config::parse(text).unwrap_or_default().values() {
        let _ = (server.call_timeout(), server.start_timeout());
    }
    let _ = url::read(text);

    if !text.is_empty() {
        let encoded = utf8_percent_encode(text, NON_ALPHANUMERIC);
        let escaped: String = text.chars().flat_map(|character| ['\\', character]).collect();
        for url in [format!("postgres://user:{encoded}@host/db"), format!("password='{escaped}' host=host")] {
            assert_eq!(url::read(&url).unwrap().0.get_password(), Some(text.as_bytes()));
        }
    }
});
