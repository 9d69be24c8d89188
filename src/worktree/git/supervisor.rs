//! Starting git so that it is killed, with its filters, when its job is given up or this process ends.

use std::{
    io::{self, Result, Write},
    process::{Child, Command, Output, Stdio},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;

use crate::program::{Family, is_shortage};

const PAUSE: Duration = Duration::from_millis(20);

/// Runs a blocking job off the async threads.
///
/// If `stop` completes first, the job's git is killed, and the job fails with the reason that `stop` gave. If this future
/// is dropped, git is killed too.
pub async fn supervise<T: Send + 'static>(
    stop: impl Future<Output = String>,
    job: impl FnOnce(&Supervisor) -> Result<T> + Send + 'static,
) -> Result<T> {
    let supervisor = Supervisor { job: Some(Arc::default()) };
    let _stop_on_drop = StopOnDrop(supervisor.clone());
    let for_the_job = supervisor.clone();
    let mut running = tokio::task::spawn_blocking(move || job(&for_the_job));
    let ended = tokio::select! {
        biased;
        ended = &mut running => ended,
        reason = stop => {
            supervisor.stop(reason);
            running.await
        }
    };
    ended.map_err(io::Error::other)?
}

struct StopOnDrop(Supervisor);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop("its work was given up".into());
    }
}

/// What one job runs its programs through.
#[derive(Clone)]
pub struct Supervisor {
    job: Option<Arc<Mutex<JobState>>>,
}

#[derive(Default)]
struct JobState {
    running: Option<Family>,
    why_stopped: Option<String>,
}

impl Supervisor {
    /// Lets each program run to its end, even past a Ctrl-C or the death of this process.
    pub fn none() -> Self {
        Self { job: None }
    }

    /// Sleeps a moment, for a job that waits for something. Fails once the job is stopped.
    pub fn pause(&self, what: &str) -> Result<()> {
        std::thread::sleep(PAUSE);
        self.check(what)
    }

    /// Fails once the job is stopped.
    pub fn check(&self, what: &str) -> Result<()> {
        let Some(job) = &self.job else { return Ok(()) };
        match &job.lock().why_stopped {
            Some(reason) => Err(io::Error::new(io::ErrorKind::TimedOut, format!("{what} was stopped: {reason}"))),
            None => Ok(()),
        }
    }

    /// Runs `git VERB` to its end.
    pub fn run(&self, mut command: Command, input: &[u8], verb: &str) -> Result<Output> {
        let what = format!("`git {verb}`");
        self.check(&what)?;
        let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
        command.stdin(stdin).stderr(Stdio::piped());
        let mut child = loop {
            match self.start(&mut command) {
                Ok(child) => break child,
                Err(error) if is_shortage(&error) => self.pause(&what)?,
                Err(error) => {
                    return Err(io::Error::other(format!(
                        "cannot start `git`: {error}; a workspace needs git 2.31 or later"
                    )));
                }
            }
        };
        let output = std::thread::scope(|scope| {
            if let Some(mut stdin) = child.stdin.take() {
                // If git stops reading, its exit code says why.
                std::thread::Builder::new().spawn_scoped(scope, move || stdin.write_all(input))?;
            }
            child.wait_with_output()
        });
        if let Some(family) = self.job.as_ref().and_then(|job| job.lock().running.take()) {
            family.release();
        }
        self.check(&what)?;
        output
    }

    fn start(&self, command: &mut Command) -> Result<Child> {
        let Some(job) = &self.job else {
            #[cfg(unix)]
            std::os::unix::process::CommandExt::process_group(command, 0);
            return command.spawn();
        };
        let mut family = Family::prepare(command)?;
        let child = command.spawn()?;
        family.started(child.id())?;
        let mut job = job.lock();
        // If the job was stopped meanwhile, the family is dropped here, which kills the program.
        if job.why_stopped.is_none() {
            job.running = Some(family);
        }
        Ok(child)
    }

    fn stop(&self, reason: String) {
        let Some(job) = &self.job else { return };
        let mut job = job.lock();
        job.why_stopped.get_or_insert(reason);
        job.running = None;
    }
}
