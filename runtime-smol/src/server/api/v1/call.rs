//! `/v1/call`: the operations of openYuanrong's function manager, with its codes and messages.

use std::rc::Rc;

use ebb_core::api::Name;
use ebb_core::{Answer, Call, LeaseOperation, Reason};
use serde_json::{Value, json};

use crate::server::api::reply::Refusal;
use crate::server::driver::Driver;

pub(super) const CREATE_PAT: &str = "CreatePATService";
const SUCCESS: u32 = 6030;
const FAILURE: u32 = 6031;
const PAT_FAILURE: u32 = 6040;

pub(super) async fn serve(
    driver: &Rc<Driver>,
    name: &str,
    data: Vec<u8>,
    trace: Option<Name>,
) -> Result<Value, Refusal> {
    let operation = match name {
        "NewLease" => LeaseOperation::HoldAnyId,
        "KeepAlive" => LeaseOperation::Renew,
        "DelLease" => LeaseOperation::End,
        CREATE_PAT => {
            let Ok(request) = String::from_utf8(data) else {
                return Ok(coded(PAT_FAILURE, "requestData format error: it is not UTF-8"));
            };
            return pat_reply(driver.call(Call::Pat { request, trace }).await);
        }
        _ => return Ok(coded(FAILURE, "operation not supported")),
    };
    let Ok(id) = String::from_utf8(data).map(Name::from) else {
        return Ok(coded(FAILURE, "the client id is not UTF-8"));
    };
    let answer = driver.call(Call::Lease { id: id.clone(), operation, nonce: None, trace }).await;
    lease_reply(answer, operation, &id)
}

fn pat_reply(answer: Answer) -> Result<Value, Refusal> {
    match &answer {
        Answer::PatPods(pods) => Ok(coded(SUCCESS, pods)),
        Answer::Failed(cause)
            if !matches!(
                cause.reason,
                Reason::Unavailable | Reason::NoLeader | Reason::Overloaded
            ) =>
        {
            Ok(coded(PAT_FAILURE, &cause.message))
        }
        _ => Err(answer.into()),
    }
}

fn lease_reply(answer: Answer, operation: LeaseOperation, id: &str) -> Result<Value, Refusal> {
    Ok(match &answer {
        Answer::Lease(_) if operation == LeaseOperation::Renew => {
            coded(SUCCESS, "Succeed to renew lease")
        }
        Answer::Lease(lease) => {
            coded(SUCCESS, if lease.created { "Succeed to create lease" } else { "lease existed" })
        }
        Answer::Done => coded(SUCCESS, "Succeed to delete lease"),
        Answer::Failed(cause) if cause.reason == Reason::NotFound => {
            coded(FAILURE, &format!("{id} remote client id not exist"))
        }
        Answer::Failed(cause) if matches!(cause.reason, Reason::BadCall | Reason::Conflict) => {
            coded(FAILURE, &cause.message)
        }
        _ => return Err(answer.into()),
    })
}

fn coded(code: u32, message: &str) -> Value {
    json!({"code": code, "message": message})
}
