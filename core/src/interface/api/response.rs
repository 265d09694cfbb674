//! Decodes the API server's responses and watch events into inputs for the core.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::rejection::Status;
use super::{ApiResource, Name, Object, Rejection, Request, Verb, Version};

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
    /// Each name that was looked for, with each kind that answers to it.
    Discovered(Vec<(Name, ApiResource)>),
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
        self.decode_lazily(status, body).collect()
    }

    /// The same, one object at a time, so that a long list takes little memory and can be interrupted.
    pub fn decode_lazily(&self, status: u16, body: &[u8]) -> impl Iterator<Item = Response> {
        let (first, items, outcome) = if (200..300).contains(&status) {
            self.split(body).unwrap_or_else(|error| (None, Vec::new(), unreadable(&error)))
        } else {
            (None, Vec::new(), Status::decode(status, body).into_outcome())
        };
        let items = items.into_iter().map(|item| {
            self.decode_object(item.get().as_bytes())
                .map_or_else(|error| Response::Done(unreadable(&error)), Response::Present)
        });
        let mut done = false;
        first.into_iter().chain(items).chain([Response::Done(outcome)]).take_while(
            move |response| !std::mem::replace(&mut done, matches!(response, Response::Done(_))),
        )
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
                _ => Response::Present(self.decode_object(json)?),
            })
        };
        serde_json::from_slice(line)
            .and_then(decode)
            .unwrap_or_else(|error| Response::Done(unreadable(&error)))
    }

    fn decode_object(&self, json: &[u8]) -> serde_json::Result<Object> {
        let mut object = Object::decode(self.kind, json)?;
        if self.unfiltered {
            object.metadata.manager = super::field_manager::read(self.kind, json);
        }
        Ok(object)
    }

    /// Splits a body into what comes before the objects of a list, those objects, and the ending.
    fn split<'a>(
        &self,
        body: &'a [u8],
    ) -> serde_json::Result<(Option<Response>, Vec<&'a RawValue>, Outcome)> {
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

        let (first, items, returned) = match self.verb {
            Verb::Release => {
                let Release { git_version } = serde_json::from_slice(body)?;
                (Some(Response::Release(git_version)), None, None)
            }
            Verb::Discover { ref names, .. } => {
                (Some(Response::Discovered(super::discovery::decode(names, body)?)), None, None)
            }
            Verb::List { .. } | Verb::Select { .. } => {
                let Page { metadata, items } = serde_json::from_slice(body)?;
                let next = metadata.r#continue.filter(|token| !token.is_empty());
                (Some(Response::Page { version: metadata.resource_version, next }), items, None)
            }
            Verb::Watch { .. } | Verb::Delete { .. } | Verb::DeleteWithin { .. } => {
                (None, None, None)
            }
            Verb::PodEvents { .. } => (None, None, super::pod_events::decode(body)?),
            Verb::Get { .. } | Verb::Create { .. } | Verb::Patch { .. } => {
                (None, None, Some(self.decode_object(body)?))
            }
        };
        Ok((first, items.unwrap_or_default(), Outcome::Applied(returned)))
    }
}

/// serde's own message is left out, as it can quote the text.
fn unreadable(error: &serde_json::Error) -> Outcome {
    let kind = error.classify();
    let column = error.column();
    Outcome::Unknown(format!("unreadable response ({kind:?} error at column {column})"))
}
