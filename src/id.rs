//! Identifiers of agents, turns and workers.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Error;

macro_rules! uuid_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub struct $name(Uuid);

        impl Ord for $name {
            // One comparison of two numbers gives the same order as that of the bytes, and is faster.
            #[inline]
            fn cmp(&self, other: &Self) -> Ordering {
                self.0.as_u128().cmp(&other.0.as_u128())
            }
        }

        impl PartialOrd for $name {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl $name {
            /// A new id. Ids are time-ordered, which keeps a store's indexes compact.
            pub fn generate() -> Self {
                Self(Uuid::now_v7())
            }

            /// The id with these bytes.
            pub fn from_bytes(bytes: [u8; 16]) -> Self {
                Self(Uuid::from_bytes(bytes))
            }

            pub(crate) fn encode(self, buffer: &mut [u8; 36]) -> &str {
                self.0.hyphenated().encode_lower(buffer)
            }

            /// The bytes of the UUID.
            pub fn as_bytes(&self) -> &[u8; 16] {
                self.0.as_bytes()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.encode(&mut [0; 36]))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                Uuid::try_parse(text.trim())
                    .map(Self)
                    .map_err(|_| Error::invalid(format!("{} is not a UUID", crate::text::quote(text))))
            }
        }
    };
}

uuid_id! {
    /// The durable identity of an agent.
    AgentId
}

uuid_id! {
    /// One [`Runtime`](crate::Runtime)'s membership of a store. It ends with the process or its lease.
    WorkerId
}

impl AgentId {
    /// No id comes before this one.
    pub(crate) const LOWEST: Self = Self(Uuid::nil());

    /// The last eight digits. Ids made close in time share their first digits, so the end tells them apart.
    pub fn short(&self) -> String {
        format!("{:08x}", self.0.as_u128() as u32)
    }
}

/// Which of an agent's turns this is, from 1. It holds across suspension, retry and resume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TurnId(pub(crate) u32);

impl TurnId {
    /// The number of the turn.
    pub fn get(self) -> u32 {
        self.0
    }
}

impl fmt::Display for TurnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A place in one agent's journal: the number of a record, from 1. Numbers in different journals are unrelated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cursor(u64);

impl Cursor {
    /// Before the first record.
    pub const START: Self = Self(0);

    /// The number.
    pub fn get(self) -> u64 {
        self.0
    }
}

impl From<u64> for Cursor {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names one start of a runner. A signal that names an earlier run of the agent is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct RunId {
    pub agent: AgentId,
    /// The position of the record that started the run.
    pub start: u64,
}
