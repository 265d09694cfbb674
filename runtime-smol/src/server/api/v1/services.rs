//! Serves `/v1/services`, which lists, describes, wakes and puts to sleep managed Services, and
//! `/v1/workers`, which lists the members of groups that have no Service.

use std::rc::Rc;

use ebb_core::api::ObjectName;
use ebb_core::{Answer, Call};
use http::request::Parts;
use http::{Method, StatusCode};
use serde_json::json;

use super::{Paging, json_reply};
use crate::server::api::reply::{Refusal, Reply};
use crate::server::driver::Driver;

pub(crate) enum Route {
    List,
    Describe(ObjectName),
    Wake(ObjectName),
    Sleep(ObjectName),
    Workers,
}

impl Route {
    /// Takes the segments of the path after `services`.
    pub(super) fn of(segments: &[&str]) -> Option<Self> {
        match *segments {
            [] => Some(Self::List),
            [namespace, name] => Some(Self::Describe(ObjectName::new(namespace, name))),
            [namespace, name, "wake"] => Some(Self::Wake(ObjectName::new(namespace, name))),
            [namespace, name, "sleep"] => Some(Self::Sleep(ObjectName::new(namespace, name))),
            _ => None,
        }
    }

    pub(super) fn pattern(&self) -> &'static str {
        match self {
            Self::List => "/v1/services",
            Self::Workers => "/v1/workers",
            Self::Sleep(_) => "/v1/services/{namespace}/{name}/sleep",
            Self::Describe(_) => "/v1/services/{namespace}/{name}",
            Self::Wake(_) => "/v1/services/{namespace}/{name}/wake",
        }
    }

    pub(super) async fn serve(self, driver: &Rc<Driver>, head: &Parts) -> Result<Reply, Refusal> {
        let call = match self {
            Self::Wake(service) if head.method == Method::POST => Call::WakeService(service),
            Self::Sleep(service) if head.method == Method::POST => Call::SleepService(service),
            Self::Wake(_) | Self::Sleep(_) => return Err(Refusal::wrong_method("POST")),
            _ if !matches!(head.method, Method::GET | Method::HEAD) => {
                return Err(Refusal::wrong_method("GET"));
            }
            Self::Describe(service) => Call::DescribeService(service),
            Self::List | Self::Workers => {
                let paging = Paging::read(head.uri.query().unwrap_or_default())?;
                let (after, Paging { namespace, limit, .. }) = (paging.after_object()?, paging);
                match self {
                    Self::Workers => Call::ListWorkers { namespace, after, limit },
                    _ => Call::ListServices { namespace, after, limit },
                }
            }
        };
        let body = match driver.call(call).await {
            Answer::Service(report) => json!(report),
            Answer::Services { items, next } => {
                json!({"items": items, "continue": next.map(|next| next.to_string())})
            }
            other => return Err(other.into()),
        };
        Ok(json_reply(StatusCode::OK, &body))
    }
}
