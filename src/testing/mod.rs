//! For testing a harness, or a store, that is built on this crate.
//!
//! ```
//! # use subagents::{*, testing::*};
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let runner = ScriptedRunner::new().on("bad", Script::new().fail("no such file"));
//! let store = FaultyStore::new(MemoryStore::new());
//! let spec = AgentSpec::new("worker", "Follows the script of this test");
//! let runtime = Runtime::builder().store(store.clone()).agent(spec, runner).start().await?;
//! let session = runtime.session("test").await?;
//!
//! store.cue(0, Fault::Refuse(StoreErrorKind::Full));
//! assert!(session.spawn(Spawn::new("worker", "lost")).await.is_err());
//! session.spawn_all(["good", "bad"].map(|input| Spawn::new("worker", input))).await?;
//! assert_eq!(session.wait_outcome(Wait::all()).await?.tally(), "1 completed, 1 failed");
//! check_history(&session.observer().history(session.id()).await?)?;
//! # Ok(()) }
//! ```

mod conformance;
mod faulty;
mod history;
mod replay;
mod script;

pub use self::{
    conformance::store_conformance,
    faulty::{Fault, FaultyStore},
    history::{Violation, check_history},
    replay::{ReplayError, replay},
    script::{Script, ScriptedRunner},
};
