//! What the live page and `report --html` have in common. Maud escapes all text, and `terminal::text` spells out what
//! would act on a terminal or reorder a line.

pub mod parts;
pub mod report;
pub mod timeline;
pub mod words;
