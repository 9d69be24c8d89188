//! What the step that is under way has read from the inbox.
//!
//! A later run skips the step, so it must not be given those messages and endings again.

use std::cell::RefCell;

use crate::{Child, Message, lifecycle::Reads};

tokio::task_local! {
    static READS: RefCell<Reads>;
}

pub(crate) async fn tracking<T>(work: impl Future<Output = T>) -> (T, Reads) {
    READS.scope(RefCell::default(), async { (work.await, READS.with(RefCell::take)) }).await
}

pub(super) fn note_messages<'a>(messages: impl IntoIterator<Item = &'a Message>) {
    let _ = READS.try_with(|reads| reads.borrow_mut().messages.extend(messages.into_iter().map(Message::id)));
}

pub(super) fn note_endings<'a>(children: impl IntoIterator<Item = &'a Child>) {
    let ended = children.into_iter().filter_map(|child| Some((child.id(), child.ending()?.turn_id())));
    let _ = READS.try_with(|reads| reads.borrow_mut().endings.extend(ended));
}
