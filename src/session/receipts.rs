//! Makes the calls that consume messages or endings safe to drop and to repeat.
//!
//! Each such call carries a receipt, which is recorded with what it was given. A call whose answer never reached its
//! caller leaves its receipt for the next call of its kind, and the core gives that one the same again. So does a
//! call that took nothing, as an earlier try of it may still be on its way to the owner and take something.

use std::mem::{Discriminant, discriminant};

use parking_lot::Mutex;

use crate::lifecycle::{Reply, Verb};

#[derive(Default)]
pub(super) struct Receipts {
    /// The receipts of calls whose answer never arrived or took nothing, oldest first.
    unconfirmed: Mutex<Vec<Issued>>,
}

#[derive(Clone, Copy)]
struct Issued {
    kind: Discriminant<Verb>,
    receipt: u64,
    /// Whether its last call was answered, and so had taken nothing by then.
    was_answered: bool,
}

/// A receipt in use. It goes back to its [`Receipts`] unless an answer uses it up.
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
        let of_its_kind = unconfirmed.iter().enumerate().filter(|(_, earlier)| earlier.kind == kind);
        // A receipt whose answer never arrived goes first, as its call may well have taken something.
        let receipt = match of_its_kind.min_by_key(|(_, earlier)| earlier.was_answered) {
            Some((earlier, _)) => unconfirmed.remove(earlier).receipt,
            None => new_receipt(),
        };
        *place = Some(receipt);
        OpenReceipt { receipts: self, issued: Some(Issued { kind, receipt, was_answered: false }) }
    }
}

fn new_receipt() -> u64 {
    let (_time, random) = uuid::Uuid::now_v7().as_u64_pair();
    random
}

impl OpenReceipt<'_> {
    /// The caller has this answer.
    pub fn answered(mut self, reply: &Reply) {
        if reply.used_receipt() {
            self.issued = None;
        } else if let Some(issued) = &mut self.issued {
            issued.was_answered = true;
        }
    }
}

impl Drop for OpenReceipt<'_> {
    fn drop(&mut self) {
        if let Some(issued) = self.issued {
            self.receipts.unconfirmed.lock().push(issued);
        }
    }
}
