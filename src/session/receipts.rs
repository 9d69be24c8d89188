//! Makes the calls that consume messages or endings safe to drop and to repeat.
//!
//! Each such call carries a receipt, which is recorded with what it was given. A call whose answer never reached its
//! caller leaves its receipt for the next call of its kind, and the core gives that one the same again. So does a
//! call that came back empty, as an earlier try of it may yet take something.

use std::mem::{Discriminant, discriminant};

use parking_lot::Mutex;

use crate::lifecycle::command::Verb;

#[derive(Default)]
pub(super) struct Receipts {
    /// Those of calls whose answer never arrived or was empty, oldest first.
    unconfirmed: Mutex<Vec<Issued>>,
}

#[derive(Clone, Copy)]
struct Issued {
    kind: Discriminant<Verb>,
    receipt: u64,
}

/// A receipt in use. It goes back to its [`Receipts`] unless it is confirmed.
pub(super) struct OpenReceipt<'a> {
    receipts: &'a Receipts,
    issued: Option<Issued>,
}

impl Receipts {
    /// Gives `verb` a receipt, if it consumes anything.
    pub fn issue(&self, verb: &mut Verb) -> OpenReceipt<'_> {
        let kind = discriminant(verb);
        let Some(place) = verb.receipt_mut() else { return OpenReceipt { receipts: self, issued: None } };

        let mut unconfirmed = self.unconfirmed.lock();
        let issued = match unconfirmed.iter().position(|earlier| earlier.kind == kind) {
            Some(earlier) => unconfirmed.remove(earlier),
            None => Issued { kind, receipt: uuid::Uuid::now_v7().as_u64_pair().1 },
        };
        *place = Some(issued.receipt);
        OpenReceipt { receipts: self, issued: Some(issued) }
    }
}

impl OpenReceipt<'_> {
    /// The caller has the answer, and it is not empty.
    pub fn confirm(mut self) {
        self.issued = None;
    }
}

impl Drop for OpenReceipt<'_> {
    fn drop(&mut self) {
        if let Some(issued) = self.issued {
            self.receipts.unconfirmed.lock().push(issued);
        }
    }
}
