//! Makes the calls that consume messages or endings safe to drop and to repeat.
//!
//! Each such call carries a receipt, which is recorded with what it was given. A call whose answer never reached its
//! caller leaves its receipt for the next call of its kind, and the core gives that one the same again.

use std::mem::{Discriminant, discriminant};

use parking_lot::Mutex;

use crate::lifecycle::command::Verb;

#[derive(Default)]
pub(super) struct Receipts(Mutex<Vec<(Discriminant<Verb>, u64)>>);

/// Goes back to its [`Receipts`] unless it is confirmed.
pub(super) struct Receipt<'a>(&'a Receipts, Option<(Discriminant<Verb>, u64)>);

impl Receipts {
    /// Gives `verb` a receipt, if it consumes anything.
    pub fn stamp(&self, verb: &mut Verb) -> Receipt<'_> {
        let kind = discriminant(verb);
        let stamped = verb.receipt_mut().map(|receipt| {
            let mut open = self.0.lock();
            let left = open.iter().position(|&(other, _)| other == kind).map(|place| open.remove(place).1);
            (kind, *receipt.insert(left.unwrap_or_else(|| uuid::Uuid::now_v7().as_u64_pair().1)))
        });
        Receipt(self, stamped)
    }
}

impl Receipt<'_> {
    /// The caller has the answer.
    pub fn confirm(mut self) {
        self.1 = None;
    }
}

impl Drop for Receipt<'_> {
    fn drop(&mut self) {
        if let Some(open) = self.1 {
            self.0.0.lock().push(open);
        }
    }
}
