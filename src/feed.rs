//! The stream that the library's calls give.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{Stream, StreamExt, stream::BoxStream};

use crate::Result;

/// Items as they come. Read it with [`next`](Self::next), or as a [`Stream`]. It ends after an error.
#[must_use = "a feed does nothing until it is read"]
pub struct Feed<T>(BoxStream<'static, Result<T>>);

impl<T> Feed<T> {
    pub(crate) fn new(items: impl Stream<Item = Result<T>> + Send + 'static) -> Self {
        Self(items.fuse().boxed())
    }

    /// The next item, or `None` at the end. Cancel safe: a dropped call loses no item.
    pub async fn next(&mut self) -> Option<Result<T>> {
        self.0.next().await
    }
}

impl<T> Stream for Feed<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl<T> fmt::Debug for Feed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}
