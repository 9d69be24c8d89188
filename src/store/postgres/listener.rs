//! The connection that listens for hints that there is mail.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_postgres::{AsyncMessage, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connections::{Connections, Patience};
use crate::WorkerId;

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// How long a hint to ourselves may take to arrive, and how often one is sent.
const PROBE_PATIENCE: Duration = Duration::from_millis(500);
const PROBE_EVERY: Duration = Duration::from_secs(10);
/// How often the bell is rung while no hint arrives, as behind a pooler in transaction mode.
const RING_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Listener {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub connections: Arc<Connections>,
    pub bell: watch::Sender<()>,
    /// The workers that joined through this store. A hint for any other is ignored.
    pub workers: Arc<Mutex<BTreeSet<WorkerId>>>,
}

/// Why a listening connection was given up.
enum End {
    Closed,
    Deaf,
}

impl Listener {
    pub async fn run(self) {
        loop {
            match self.listen().await {
                End::Closed => sleep(RECONNECT_PAUSE).await,
                End::Deaf => self.ring_for(PROBE_EVERY).await,
            }
        }
    }

    async fn ring_for(&self, time: Duration) {
        let until = Instant::now() + time;
        while Instant::now() < until {
            self.bell.send_replace(());
            sleep(RING_EVERY).await;
        }
    }

    async fn listen(&self) -> End {
        let Ok(Ok((client, mut connection))) = timeout(PROBE_EVERY, self.config.connect(self.tls.clone())).await else {
            return End::Closed;
        };
        // Other listeners take it for a hint to a worker that is not theirs.
        let probe = WorkerId::generate();
        let probe_heard = Notify::new();
        let receive = async {
            while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
                let AsyncMessage::Notification(hint) = message else { continue };
                match hint.payload().parse::<WorkerId>() {
                    Ok(whom) if whom == probe => probe_heard.notify_one(),
                    Ok(whom) if !self.workers.lock().contains(&whom) => {}
                    _ => self.bell.send_replace(()),
                }
            }
            End::Closed
        };
        let check = async {
            let _ = timeout(PROBE_EVERY, client.batch_execute("LISTEN subagents")).await;
            // What was sent while nobody listened is found by this first poll.
            self.bell.send_replace(());
            loop {
                let sql = "SELECT pg_notify('subagents', $1)";
                let is_sent = self.connections.query(Patience::Short, sql, &[&&*probe.to_string()]).await.is_ok();
                if is_sent && timeout(PROBE_PATIENCE, probe_heard.notified()).await.is_err() {
                    return End::Deaf;
                }
                sleep(PROBE_EVERY).await;
            }
        };
        tokio::select! { biased; end = receive => end, end = check => end }
    }
}
