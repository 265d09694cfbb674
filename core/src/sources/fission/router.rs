//! Reads what Fission's router sends to an executor, and decides which of it is for ebb.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Call;
use crate::api::{Name, ObjectName};

const CONTAINER: &str = "container";

/// What to do with the body of one of the router's requests.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct RouterRequest {
    /// The call to give to the core, if any part of the request is about container functions.
    pub call: Option<Call>,
    /// The body to pass on to Fission's own executor, if any part is about other functions.
    pub for_other_executor: Option<Vec<u8>>,
}

/// Why a request of the router's is refused. Each text is safe to log.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub enum RouterError {
    /// The body is not what the route takes.
    Malformed(String),
    /// It asks for something that ebb does not do.
    Unsupported(&'static str),
}

impl RouterRequest {
    /// Reads the body of `/v2/getServiceForFunction`.
    pub fn address(body: Vec<u8>, trace: Option<Name>) -> Result<Self, RouterError> {
        let Function { metadata, spec } = decode(&body)?;
        if spec
            .is_some_and(|spec| spec.invoke_strategy.execution_strategy.executor_type != CONTAINER)
        {
            return Ok(Self { call: None, for_other_executor: Some(body) });
        }
        if given(metadata.labels.and_then(|labels| labels.version)).is_some() {
            return Err(RouterError::Unsupported(
                "ebb does not run function versions; call the live Function",
            ));
        }
        let function = ObjectName::new(
            given(metadata.namespace).unwrap_or_else(|| "default".into()),
            metadata.name,
        );
        Ok(Self {
            call: Some(Call::Address { function, uid: given(metadata.uid), trace }),
            for_other_executor: None,
        })
    }

    /// Reads the body of `/v2/tapServices`, which lists the addresses that the router has used.
    pub fn taps(body: &[u8]) -> Result<Self, RouterError> {
        let mut ours = Vec::new();
        let mut others = Vec::new();
        for item in decode::<Option<Vec<&RawValue>>>(body)?.into_iter().flatten() {
            match decode::<Tap>(item.get().as_bytes())? {
                Tap { executor_type, url } if executor_type == CONTAINER => ours.push(url),
                _ => others.push(item),
            }
        }
        Ok(Self {
            call: if ours.is_empty() { None } else { Some(Call::Tap(ours)) },
            for_other_executor: if others.is_empty() {
                None
            } else {
                serde_json::to_vec(&others).ok()
            },
        })
    }
}

/// The router's copy of a Function. It may be stale, so it serves only to say which one is meant.
#[derive(Deserialize)]
#[serde(expecting = "a Function")]
struct Function {
    metadata: Metadata,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
#[serde(expecting = "a name and a namespace")]
struct Metadata {
    name: Name,
    namespace: Option<Name>,
    uid: Option<Name>,
    labels: Option<Labels>,
}

#[derive(Deserialize)]
struct Labels {
    #[serde(rename = "fission.io/function-version")]
    version: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Spec {
    invoke_strategy: InvokeStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct InvokeStrategy {
    execution_strategy: ExecutionStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ExecutionStrategy {
    executor_type: String,
}

#[derive(Deserialize)]
#[serde(expecting = "a tap")]
struct Tap {
    #[serde(rename = "FnExecutorType", default)]
    executor_type: String,
    #[serde(rename = "ServiceURL")]
    url: Name,
}

/// Go writes an empty string for a field that is not set.
fn given(text: Option<Name>) -> Option<Name> {
    text.filter(|text| !text.is_empty())
}

fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, RouterError> {
    serde_json::from_slice(body).map_err(|error| {
        // serde quotes a value of the wrong type, and this message is logged.
        let message = error.to_string();
        let message = message
            .rsplit_once(", expected ")
            .map_or(message.clone(), |(_, rest)| format!("expected {rest}"));
        RouterError::Malformed(format!("the body is not the JSON that this route takes: {message}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_of_taps_is_split_between_the_two_executors() {
        let theirs = r#"{"FnExecutorType":"poolmgr","ServiceURL":"b","more":1}"#;
        let body = format!(r#"[{{"FnExecutorType":"container","ServiceURL":"a"}},{theirs}]"#);
        assert_eq!(
            RouterRequest::taps(body.as_bytes()),
            Ok(RouterRequest {
                call: Some(Call::Tap(vec!["a".into()])),
                for_other_executor: Some(format!("[{theirs}]").into())
            })
        );
    }

    #[test]
    fn a_function_with_an_empty_namespace_and_uid_is_looked_for_in_default_under_any_uid() {
        let request = RouterRequest::address(
            br#"{"metadata":{"name":"f","namespace":"","uid":""}}"#.into(),
            None,
        );
        assert_eq!(
            request.unwrap().call,
            Some(Call::Address {
                function: ObjectName::new("default", "f"),
                uid: None,
                trace: None
            })
        );
    }
}
