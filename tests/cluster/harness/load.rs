use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use super::{Connection, Reply};

/// Threads that each repeat a request on a connection that they keep.
pub(crate) struct Load {
    done: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Vec<Reply>>>,
}

impl Load {
    /// `send` gets the number of its thread.
    pub(crate) fn start(
        threads: usize,
        send: impl Fn(&Connection, usize) -> Reply + Send + Clone + 'static,
    ) -> Self {
        let done = Arc::new(AtomicBool::new(false));
        let spawn = |number| {
            let (done, send) = (done.clone(), send.clone());
            thread::spawn(move || {
                let (connection, mut replies) = (Connection::new(), Vec::new());
                while !done.load(Relaxed) {
                    let reply = send(&connection, number);
                    if reply.status != 200 {
                        let now = humantime::format_rfc3339_millis(SystemTime::now());
                        eprintln!("{now}: client {number} has got {}", reply.status);
                    }
                    replies.push(reply);
                    thread::sleep(Duration::from_millis(20));
                }
                replies
            })
        };
        Self { threads: (0..threads).map(spawn).collect(), done }
    }

    /// Returns how many requests were sent, and those that failed.
    pub(crate) fn stop(mut self) -> (usize, Vec<Reply>) {
        self.done.store(true, Relaxed);
        let replies: Vec<_> = self.threads.drain(..).flat_map(|it| it.join().unwrap()).collect();
        (replies.len(), replies.into_iter().filter(|reply| reply.status != 200).collect())
    }

    #[track_caller]
    pub(crate) fn assert_none_failed(self, what: &str) {
        let (sent, failed) = self.stop();
        println!("{sent} {what}, {} failed", failed.len());
        assert!(sent > 0 && failed.is_empty(), "{:?}", &failed[..failed.len().min(5)]);
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.done.store(true, Relaxed);
    }
}
