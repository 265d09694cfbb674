//! Which writes of leases share a transaction.

use std::time::Duration;

use ebb_core::etcd::{Reply, Request};
use ebb_core::{Call, CallId, Command, Config, Core, Input, LeaseConfig, LeaseOperation, Time};

fn at(millis: u64) -> Time {
    Time::ZERO + Duration::from_millis(millis)
}

/// Against an empty etcd that answers at once. Returns how many leases each transaction held.
fn play(core: &mut Core, now: Time, input: Input) -> Vec<usize> {
    let mut batches = Vec::new();
    core.handle(now, input);
    while let Some(command) = core.poll_command() {
        let Command::Etcd { id, request } = command else { continue };
        let reply = if let Request::Transaction { revision, writes, .. } = request {
            batches.push(writes.len() - 1);
            Reply::Committed(revision + 1)
        } else {
            Reply::Range { entries: Vec::new(), more: false }
        };
        core.handle(now, Input::Etcd { request: id, reply });
    }
    batches
}

#[test]
fn renewals_wait_ten_milliseconds_for_company_and_a_creation_waits_for_nothing() {
    let mut config = Config::default();
    (config.namespaces, config.leases) = (Some([].into()), Some(LeaseConfig::default()));
    let core = &mut Core::new(at(0), config);
    play(core, at(0), Input::Timeout);
    // A renewal with another term must be stored.
    let hold = |id: &str, seconds| {
        let operation = LeaseOperation::Hold(Some(seconds));
        let call = Call::Lease { id: id.into(), operation, nonce: None, trace: None };
        Input::Call { id: CallId(seconds), call }
    };
    assert_eq!(play(core, at(0), hold("a", 10)), [1]);
    assert_eq!(play(core, at(1), hold("b", 11)), [1]);
    assert!(play(core, at(2), hold("a", 12)).is_empty());
    assert!(play(core, at(3), hold("b", 13)).is_empty());
    assert_eq!(core.poll_timeout(), Some(at(11)));
    assert_eq!(play(core, at(11), Input::Timeout), [2]);
    assert!(play(core, at(12), hold("a", 14)).is_empty());
    assert_eq!(play(core, at(13), hold("c", 15)), [2]);
    assert_eq!(play(core, at(23), hold("a", 16)), [1]);
}
