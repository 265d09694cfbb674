//! Serves `/v1/services`, which lists, describes and wakes managed Services.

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
}

impl Route {
    /// Takes the segments of the path after `services`.
    pub(super) fn of(segments: &[&str]) -> Option<Self> {
        match *segments {
            [] => Some(Self::List),
            [namespace, name] => Some(Self::Describe(ObjectName::new(namespace, name))),
            [namespace, name, "wake"] => Some(Self::Wake(ObjectName::new(namespace, name))),
            _ => None,
        }
    }

    pub(super) fn pattern(&self) -> &'static str {
        match self {
            Self::List => "/v1/services",
            Self::Describe(_) => "/v1/services/{namespace}/{name}",
            Self::Wake(_) => "/v1/services/{namespace}/{name}/wake",
        }
    }

    pub(super) async fn serve(self, driver: &Rc<Driver>, head: &Parts) -> Result<Reply, Refusal> {
        let call = match self {
            Self::Wake(service) if head.method == Method::POST => Call::WakeService(service),
            Self::Wake(_) => return Err(Refusal::wrong_method("POST")),
            _ if !matches!(head.method, Method::GET | Method::HEAD) => {
                return Err(Refusal::wrong_method("GET"));
            }
            Self::Describe(service) => Call::DescribeService(service),
            Self::List => {
                let paging = Paging::read(head.uri.query().unwrap_or_default())?;
                Call::ListServices {
                    after: paging.after_object()?,
                    namespace: paging.namespace,
                    limit: paging.limit,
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
