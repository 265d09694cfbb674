//! The clients of the servers that ebb talks to. Each sends one request once, and leaves retries to the core.

pub(crate) mod etcd;
pub(crate) mod frontend;
pub(crate) mod kubernetes;
pub(crate) mod peers;
pub(crate) mod probe;
