//! Decides whether a request that has had no response is sent again.

/// How many new connections a request gets to a pod that keeps turning it away unread.
const RESENDS_MAX: u32 = 3;

/// How an attempt to send a request ended, if it ended without a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unanswered {
    /// No connection could be made, or a sidecar could not reach the pod.
    Undelivered,
    /// The pod has not acted on the request, and a new connection may do better.
    Unread,
    /// The request is safe to repeat, and a reused connection broke just as it set out. Either the pod
    /// had closed the idle connection, or it has died of this request.
    InDoubt,
}

/// What the gateway does next with such a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resend {
    /// Open a new connection to the same destination.
    OnNewConnection,
    /// Ask for another destination with [`Call::Reroute`](crate::Call::Reroute).
    AfterReroute,
    /// Give up, and answer the client with an error.
    Never,
}

/// Counts the attempts of one request. It is apart from [`Core`](crate::Core), so that a resend costs no turn.
#[derive(Debug, Default)]
pub struct Attempts {
    resends: u32,
    was_in_doubt: bool,
}

impl Attempts {
    /// Whether the next attempt may use a connection from the pool.
    pub fn may_reuse_connection(&self) -> bool {
        self.resends == 0
    }

    /// Handles the end of one attempt.
    pub fn after(&mut self, attempt: Unanswered) -> Resend {
        match attempt {
            // The new connection has failed too, so the request has most likely killed the container.
            // Holding it for the restarted container would kill that one as well.
            _ if self.was_in_doubt => Resend::Never,
            Unanswered::Undelivered => {
                self.resends = 0;
                Resend::AfterReroute
            }
            Unanswered::Unread if self.resends >= RESENDS_MAX => Resend::Never,
            Unanswered::Unread | Unanswered::InDoubt => {
                self.resends += 1;
                self.was_in_doubt = attempt == Unanswered::InDoubt;
                Resend::OnNewConnection
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use Resend::*;
    use Unanswered::*;

    use super::*;

    fn decisions<const N: usize>(ends: [Unanswered; N]) -> [Resend; N] {
        let mut attempts = Attempts::default();
        ends.map(|end| attempts.after(end))
    }

    #[test]
    fn a_request_that_may_have_killed_its_pod_is_not_held_for_the_next() {
        assert_eq!(decisions([InDoubt, Undelivered]), [OnNewConnection, Never]);
    }

    #[test]
    fn an_unread_request_gets_three_new_connections_to_each_destination() {
        assert_eq!(decisions([Unread; 4])[2..], [OnNewConnection, Never]);
        assert_eq!(
            decisions([Unread, Unread, Unread, Undelivered, Unread])[3..],
            [AfterReroute, OnNewConnection]
        );
    }
}
