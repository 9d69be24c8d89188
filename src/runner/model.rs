//! x
/// x
#[derive(Debug)]
pub struct HostTool;
/// x
#[derive(Debug)]
pub struct ModelRunner;
