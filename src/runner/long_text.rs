//! Showing a text that may be too long for one piece of activity.

use crate::{Activity, Turn, text::head};

pub(super) fn emit_in_pieces(turn: &Turn, mut text: &str) {
    while !text.is_empty() {
        let piece = head(text, Activity::MAX_BYTES);
        let _ = turn.emit(piece);
        text = &text[piece.len()..];
    }
}
