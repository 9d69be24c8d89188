//! Rules and caps, as the real coding agents enforce them.
