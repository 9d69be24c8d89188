//! What the step that is under way has read from the inbox.
//!
//! A later run skips the step, so that run must not be given those messages and endings again.

use std::cell::RefCell;

use crate::{Child, Message, lifecycle::Reads};

tokio::task_local! {
    static READS: RefCell<Reads>;
}

/// Does the work of a step, and gives its value with all that it has read.
pub(crate) async fn tracking<T>(work: impl Future<Output = T>) -> (T, Reads) {
    let tracked = async {
        let value = work.await;
        let reads = READS.with(RefCell::take);
        (value, reads)
    };
    READS.scope(RefCell::default(), tracked).await
}

pub(super) fn note_messages<'a>(messages: impl IntoIterator<Item = &'a Message>) {
    if_in_a_step(|reads| reads.messages.extend(messages.into_iter().map(Message::id)));
}

pub(super) fn note_endings<'a>(children: impl IntoIterator<Item = &'a Child>) {
    if_in_a_step(|reads| {
        for child in children {
            if let Some(ending) = child.ending() {
                reads.endings.insert((child.id(), ending.turn_id()));
            }
        }
    });
}

fn if_in_a_step(note: impl FnOnce(&mut Reads)) {
    // The error only says that no step is under way.
    let _ = READS.try_with(|reads| note(&mut reads.borrow_mut()));
}
