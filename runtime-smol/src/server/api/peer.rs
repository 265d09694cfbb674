//! Serves `/peer`, where a follower sends its reports and the calls that it passes on to the leader.

use std::rc::Rc;

use ebb_core::Call;
use http::StatusCode;
use http::request::Parts;
use hyper::body::Incoming;

use super::admission;
use super::body::Bodies;
use super::reply::{Refusal, Reply, reply};
use crate::clients::peers::PROOF;
use crate::server::driver::Driver;
use crate::server::listener::{Purpose, Slot};

pub(super) async fn serve(
    driver: &Rc<Driver>,
    bodies: &Bodies,
    slot: &Rc<Slot>,
    head: &Parts,
    body: Incoming,
) -> Result<Reply, Refusal> {
    let proof = driver.peers().and_then(|peers| peers.admit(&head.headers)).ok_or_else(|| {
        Refusal::new(StatusCode::FORBIDDEN, "this route is for replicas that have the same token")
    })?;
    let call = serde_json::from_slice(&bodies.read(body).await?);
    let Ok(call @ (Call::Relayed(_) | Call::Traffic(_))) = call else {
        return Err(Refusal::bad_request("the body is not a call that a replica passes on"));
    };
    let purpose = match &call {
        Call::Relayed(call) if !matches!(**call, Call::Lease { .. }) => Purpose::Other,
        _ => Purpose::Lease,
    };
    let _busy = admission::claim(driver, slot, purpose)?;
    let answer = serde_json::to_vec(&driver.call(call).await).expect("an answer is JSON");
    let mut reply = reply(StatusCode::OK, "application/json", answer);
    reply.headers_mut().insert(PROOF, proof);
    Ok(reply)
}
