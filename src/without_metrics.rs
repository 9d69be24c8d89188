//! Stands in for the `metrics` crate in a build without that feature. It records nothing.

pub(crate) struct Discarded;

impl Discarded {
    pub fn increment(&self, _count: u64) {}

    pub fn record<T>(&self, _value: T) {}
}

macro_rules! discard {
    ($name:literal $(, $label:literal => $value:expr)*) => {{
        $(let _ = $value;)*
        crate::without_metrics::Discarded
    }};
}

pub(crate) use discard as counter;
pub(crate) use discard as histogram;
