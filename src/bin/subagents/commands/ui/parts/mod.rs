//! The pieces of HTML that several views have.

pub mod asks;
pub mod badges;
pub mod banner;
pub mod buttons;
mod highlight;
mod hunks;
pub mod patch;
pub mod steering;
pub mod tasks;
pub mod texts;
