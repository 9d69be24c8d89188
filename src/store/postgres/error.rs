//! Errors of the server and the connection, by kind and with no password in them.

use std::error::Error as _;

use deadpool_postgres::PoolError;
use tokio_postgres::error::SqlState;

use crate::{StoreError, StoreErrorKind as Kind};

const CERTIFICATE_REMEDY: &str = "name the server's certificate, or its authority's, in sslrootcert=FILE or in \
    SSL_CERT_FILE; use sslmode=verify-ca if only the host's name differs; or give up the check with sslmode=no-verify";

pub(super) fn pool_error(error: PoolError) -> StoreError {
    match error {
        PoolError::Backend(error) => sql_error(error),
        other => StoreError::new(Kind::Unavailable, format!("PostgreSQL: {other}")),
    }
}

pub(super) fn sql_error(error: tokio_postgres::Error) -> StoreError {
    let Some(server) = error.as_db_error() else {
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        if cause.contains("invalid peer certificate") {
            return StoreError::new(Kind::Denied, format!("PostgreSQL: {error}{cause}; {CERTIFICATE_REMEDY}"));
        }
        let kind = if cause.contains("password missing") { Kind::Denied } else { Kind::Unavailable };
        return StoreError::new(kind, format!("PostgreSQL: {error}{cause}"));
    };
    let kind = match server.code() {
        &SqlState::DISK_FULL => Kind::Full,
        &SqlState::READ_ONLY_SQL_TRANSACTION => Kind::ReadOnly,
        &SqlState::INVALID_CATALOG_NAME => Kind::NotFound,
        &SqlState::INSUFFICIENT_PRIVILEGE => Kind::Denied,
        code => match code.code().get(..2) {
            Some("28") => Kind::Denied,
            Some("08" | "40" | "53" | "55" | "57") => Kind::Unavailable,
            _ => Kind::Other,
        },
    };
    StoreError::new(kind, format!("PostgreSQL: {}", server.message()))
}
