//! Errors of the server and the connection, by kind and with no password in them.

use std::error::Error as _;

use deadpool_postgres::PoolError;
use tokio_postgres::error::SqlState;

use crate::{StoreError, StoreErrorKind};

const CERTIFICATE_REMEDY: &str = "name the server's certificate, or its authority's, in sslrootcert=FILE or in \
    SSL_CERT_FILE; use sslmode=verify-ca if only the host's name differs; or give up the check with sslmode=no-verify";

pub(super) fn pool_error(error: PoolError) -> StoreError {
    match error {
        PoolError::Backend(error) => sql_error(error),
        other => StoreError::new(StoreErrorKind::Unavailable, format!("PostgreSQL: {other}")),
    }
}

pub(super) fn sql_error(error: tokio_postgres::Error) -> StoreError {
    match error.as_db_error() {
        Some(refusal) => StoreError::new(kind_of(refusal.code()), format!("PostgreSQL: {}", refusal.message())),
        None => connection_error(&error),
    }
}

/// The driver has no codes for the errors that do not come from the server, so their text is searched.
fn connection_error(error: &tokio_postgres::Error) -> StoreError {
    let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
    if cause.contains("invalid peer certificate") {
        return StoreError::new(StoreErrorKind::Denied, format!("PostgreSQL: {error}{cause}; {CERTIFICATE_REMEDY}"));
    }
    let kind = if cause.contains("password missing") { StoreErrorKind::Denied } else { StoreErrorKind::Unavailable };
    StoreError::new(kind, format!("PostgreSQL: {error}{cause}"))
}

fn kind_of(state: &SqlState) -> StoreErrorKind {
    match *state {
        SqlState::DISK_FULL => StoreErrorKind::Full,
        SqlState::READ_ONLY_SQL_TRANSACTION => StoreErrorKind::ReadOnly,
        SqlState::INVALID_CATALOG_NAME => StoreErrorKind::NotFound,
        SqlState::INSUFFICIENT_PRIVILEGE => StoreErrorKind::Denied,
        // The first two characters of a code give its class.
        _ => match state.code().get(..2) {
            // The login was refused.
            Some("28") => StoreErrorKind::Denied,
            // A connection failed, a transaction was rolled back, resources ran out, an object was in use, or an
            // administrator stepped in.
            Some("08" | "40" | "53" | "55" | "57") => StoreErrorKind::Unavailable,
            _ => StoreErrorKind::Other,
        },
    }
}
