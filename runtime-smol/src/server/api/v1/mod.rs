//! Serves `/v1`, which is ebb's own API. It turns each request into a call to the core.

mod call;
mod functions;
mod leases;
mod services;
mod status;

use std::rc::Rc;

use ebb_core::api::{Name, ObjectName};
use ebb_core::{Answer, Call, LeaseOperation};
use http::request::Parts;
use http::{Method, StatusCode, Uri};
use serde::Serialize;

use super::Guard;
use super::reply::{Refusal, Reply, reply};
use crate::server::driver::Driver;
use crate::server::gateway::Addressing;
use crate::server::listener::Purpose;
use crate::status_page;

const PAGE_DEFAULT: usize = 500;

pub(super) enum Route {
    Functions,
    Function(ObjectName),
    Wake(ObjectName),
    Sleep(ObjectName),
    Services(services::Route),
    Leases,
    Lease(Name),
    KeepAlive(Name),
    Holdings(Name),
    Call(Name),
    Status,
}

/// A request that has been let in.
pub(super) struct Admitted<'a> {
    pub(super) head: &'a Parts,
    pub(super) body: Vec<u8>,
    /// Present if it came with the token of one lease.
    pub(super) nonce: Option<u64>,
    pub(super) trace: Option<Name>,
}

impl Route {
    pub(super) fn of(uri: &Uri) -> Option<Self> {
        // The API server's proxy rewrites slashes and dots in a path, so an id can stand in the query.
        let in_query =
            uri.query().and_then(|query| query.split('&').find_map(|it| it.strip_prefix("id=")));
        let decode = |segment| {
            let escaped = if segment == "-" { in_query.unwrap_or(segment) } else { segment };
            percent_encoding::percent_decode_str(escaped).decode_utf8().ok().map(Name::from)
        };
        Some(match uri.path().strip_prefix("/v1/")?.splitn(4, '/').collect::<Vec<_>>()[..] {
            ["functions"] => Self::Functions,
            ["functions", namespace, name] => Self::Function(ObjectName::new(namespace, name)),
            ["functions", namespace, name, "wake"] => Self::Wake(ObjectName::new(namespace, name)),
            ["functions", namespace, name, "sleep"] => {
                Self::Sleep(ObjectName::new(namespace, name))
            }
            ["workers"] => Self::Services(services::Route::Workers),
            ["services", ref rest @ ..] => Self::Services(services::Route::of(rest)?),
            ["status"] => Self::Status,
            ["leases"] => Self::Leases,
            ["leases", id] => Self::Lease(decode(id)?),
            ["leases", id, "keepalive"] => Self::KeepAlive(decode(id)?),
            ["leases", id, "holdings"] => Self::Holdings(decode(id)?),
            ["call", operation] => Self::Call(operation.into()),
            _ => return None,
        })
    }

    pub(super) fn pattern(&self) -> &'static str {
        match self {
            Self::Functions => "/v1/functions",
            Self::Function(_) => "/v1/functions/{namespace}/{name}",
            Self::Wake(_) => "/v1/functions/{namespace}/{name}/wake",
            Self::Sleep(_) => "/v1/functions/{namespace}/{name}/sleep",
            Self::Services(route) => route.pattern(),
            Self::Leases => "/v1/leases",
            Self::Lease(_) => "/v1/leases/{id}",
            Self::KeepAlive(_) => "/v1/leases/{id}/keepalive",
            Self::Holdings(_) => "/v1/leases/{id}/holdings",
            Self::Call(_) => "/v1/call/{operation}",
            Self::Status => status_page::PATH,
        }
    }

    pub(super) fn purpose(&self) -> Purpose {
        match self {
            Self::Lease(_) | Self::KeepAlive(_) => Purpose::Lease,
            Self::Call(operation) if **operation != *call::CREATE_PAT => Purpose::Lease,
            _ => Purpose::Other,
        }
    }

    /// The lease whose own token is enough for this request. It cannot create, or change a term.
    pub(super) fn own_lease(&self, method: &Method) -> Option<&str> {
        match self {
            Self::Lease(id) | Self::KeepAlive(id) if method != Method::PUT => Some(id),
            _ => None,
        }
    }

    pub(super) async fn serve(
        self,
        driver: &Rc<Driver>,
        guard: &Guard,
        addressing: Option<&Addressing>,
        request: Admitted<'_>,
    ) -> Result<Reply, Refusal> {
        let Admitted { head, body, nonce, trace } = request;
        let query = head.uri.query().unwrap_or_default();
        let reads = matches!(head.method, Method::GET | Method::HEAD);
        let (id, operation) = match self {
            Self::Services(route) => return route.serve(driver, head).await,
            Self::Functions
            | Self::Function(_)
            | Self::Leases
            | Self::Holdings(_)
            | Self::Status
                if !reads =>
            {
                return Err(Refusal::wrong_method("GET"));
            }
            Self::Wake(_) | Self::Sleep(_) | Self::KeepAlive(_) | Self::Call(_)
                if head.method != Method::POST =>
            {
                return Err(Refusal::wrong_method("POST"));
            }
            Self::Status => return Ok(status::serve(driver).await),
            Self::Functions => {
                return functions::respond(driver.call(functions::list(query)?).await, addressing);
            }
            Self::Function(name) => {
                return functions::respond(driver.call(Call::Describe(name)).await, addressing);
            }
            Self::Sleep(name) => {
                return functions::respond(driver.call(Call::Sleep(name)).await, addressing);
            }
            Self::Wake(function) => {
                let answer = match driver
                    .call(Call::Address { function: function.clone(), uid: None, trace })
                    .await
                {
                    Answer::Address(_) => driver.call(Call::Describe(function)).await,
                    failure => failure,
                };
                return functions::respond(answer, addressing);
            }
            Self::Leases => {
                let Paging { after, limit, .. } = Paging::read(query)?;
                return leases::respond(
                    driver.call(Call::Leases { after, limit }).await,
                    None,
                    guard,
                );
            }
            Self::Holdings(id) => {
                return leases::respond(driver.call(Call::Holdings(id)).await, None, guard);
            }
            Self::Call(name) => {
                let coded = call::serve(driver, &name, body, trace).await?;
                return Ok(json_reply(StatusCode::OK, &coded));
            }
            Self::Lease(id) => (id, leases::operation(head, &body)?),
            Self::KeepAlive(id) => (id, LeaseOperation::Renew),
        };
        drop(body);
        leases::respond(
            driver.call(Call::Lease { id, operation, nonce, trace }).await,
            Some(operation),
            guard,
        )
    }
}

struct Paging {
    namespace: Option<Name>,
    after: Option<Name>,
    limit: usize,
}

impl Paging {
    /// Where a page of objects that are in namespaces begins.
    fn after_object(&self) -> Result<Option<ObjectName>, Refusal> {
        let Some(after) = &self.after else { return Ok(None) };
        let (namespace, name) = after
            .split_once('/')
            .ok_or_else(|| Refusal::bad_request("continue must come from the page before"))?;
        Ok(Some(ObjectName::new(namespace, name)))
    }
    fn read(query: &str) -> Result<Self, Refusal> {
        let mut paging = Self { namespace: None, after: None, limit: PAGE_DEFAULT };
        for (key, value) in
            form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty())
        {
            match &*key {
                "namespace" => paging.namespace = Some(value.into()),
                "continue" => paging.after = Some(value.into()),
                "limit" => {
                    paging.limit = value
                        .parse()
                        .map_err(|_| Refusal::bad_request("limit must be a whole number"))?
                }
                _ => {
                    return Err(Refusal::bad_request(
                        "the parameters are limit, continue and, for functions and services, namespace",
                    ));
                }
            }
        }
        Ok(paging)
    }
}

fn json_reply(status: StatusCode, body: &impl Serialize) -> Reply {
    let text = serde_json::to_string(body).expect("an answer is JSON");
    reply(status, "application/json", text + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_the_query_or_the_terms_a_refusal_is_a_400_that_does_not_repeat_them() {
        let put = http::Request::put("/").body(()).unwrap().into_parts().0;
        let refusals = crate::net::random_requests::texts().flat_map(|text| {
            let terms = format!(r#"{{"ttlSeconds":{text}}}"#);
            [
                functions::list(&text).err(),
                functions::list(&format!("continue={text}")).err(),
                leases::operation(&put, terms.as_bytes()).err(),
            ]
        });
        let mut details = std::collections::BTreeSet::new();
        for refusal in refusals.flatten() {
            assert_eq!(refusal.status, StatusCode::BAD_REQUEST);
            details.insert(refusal.detail);
        }
        assert_eq!(details.len(), 4, "{details:?}");
    }
}
