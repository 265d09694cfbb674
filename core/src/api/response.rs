use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::rejection::Status;
use super::{Object, Rejection, Request, Verb, Version};

/// One piece of the API server's answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Response {
    /// The server's release, such as `v1.34.3`.
    Release(String),
    /// A page of a list begins. Its objects follow as [`Response::Present`].
    Page {
        /// The moment that the whole list shows.
        version: Version,
        /// Asks for the next page, if there is one.
        next: Option<String>,
    },
    /// A watch is open.
    Watching,
    /// An object is listed, added or changed.
    Present(Object),
    /// An object is deleted, or no longer passes the filter.
    Deleted(Object),
    /// A watch has delivered every change up to this version.
    Bookmark(Version),
    /// The request is over.
    Done(Outcome),
}

/// How a request ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Outcome {
    /// It succeeded. A get, create or patch returns the object.
    Applied(Option<Object>),
    /// It had no effect, and never will.
    Rejected(Rejection),
    /// It failed in this way. A write may have landed, or may yet.
    Unknown(String),
}

impl Request {
    /// Decodes a whole HTTP response: that of any request but an accepted watch.
    pub fn decode(&self, status: u16, body: &[u8]) -> Vec<Response> {
        if !(200..300).contains(&status) {
            return vec![Response::Done(Status::decode(status, body).into_outcome())];
        }
        self.decode_success(body).unwrap_or_else(|error| vec![unreadable(&error)])
    }

    /// Decodes one line of an accepted watch.
    pub fn decode_event(&self, line: &[u8]) -> Response {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let decode = |Event { r#type, object }: Event<'_>| {
            let json = object.get().as_bytes();
            Ok(match r#type {
                "ERROR" => Response::Done(Status::decode(500, json).into_outcome()),
                "BOOKMARK" => {
                    Response::Bookmark(Object::decode(self.kind, json)?.metadata.resource_version)
                }
                "DELETED" => Response::Deleted(Object::decode(self.kind, json)?),
                _ => Response::Present(Object::decode(self.kind, json)?),
            })
        };
        serde_json::from_slice(line).and_then(decode).unwrap_or_else(|error| unreadable(&error))
    }

    fn decode_success(&self, body: &[u8]) -> serde_json::Result<Vec<Response>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Release {
            git_version: String,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct PageMetadata {
            resource_version: Version,
            r#continue: Option<String>,
        }
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: PageMetadata,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }

        let mut responses = Vec::new();
        let mut returned = None;
        match self.verb {
            Verb::Release => {
                responses
                    .push(Response::Release(serde_json::from_slice::<Release>(body)?.git_version));
            }
            Verb::List { .. } => {
                let Page { metadata, items } = serde_json::from_slice(body)?;
                let next = metadata.r#continue.filter(|token| !token.is_empty());
                responses.push(Response::Page { version: metadata.resource_version, next });
                for item in items.unwrap_or_default() {
                    responses
                        .push(Response::Present(Object::decode(self.kind, item.get().as_bytes())?));
                }
            }
            Verb::Watch { .. } | Verb::Delete { .. } => {}
            Verb::Get { .. } | Verb::Create { .. } | Verb::Patch { .. } => {
                returned = Some(Object::decode(self.kind, body)?);
            }
        }
        responses.push(Response::Done(Outcome::Applied(returned)));
        Ok(responses)
    }
}

/// serde's own message is left out, as it can quote the text.
fn unreadable(error: &serde_json::Error) -> Response {
    let (kind, column) = (error.classify(), error.column());
    Response::Done(Outcome::Unknown(format!(
        "unreadable response ({kind:?} error at column {column})"
    )))
}
