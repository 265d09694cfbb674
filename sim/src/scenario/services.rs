//! The steps of a scenario that concern managed Services.

use serde::{Deserialize, Serialize};

use super::{Client, Ref, Span, is_default};

/// A client's connection to a Service, by way of kube-proxy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Connection {
    pub(crate) service: Ref,
    /// The default is the Service's first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) port: Option<u16>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) lasting: Span,
    /// It carries bytes only at its beginning and at its end, as one in a pool does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) silent: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) client: Client,
}

/// A controller that puts selectors and replica counts back to what the scenario's manifests say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GitOps {
    pub(crate) r#for: Span,
    /// It has been told to ignore this field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) ignores: Option<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Field {
    Selector,
    Replicas,
}

impl GitOps {
    /// Whether it restores this field of a spec.
    pub(crate) fn restores(&self, field: &str) -> bool {
        self.ignores != Some(if field == "selector" { Field::Selector } else { Field::Replicas })
    }
}

impl From<Ref> for Connection {
    fn from(service: Ref) -> Self {
        Self {
            service,
            port: None,
            lasting: Span::default(),
            silent: false,
            client: Client::default(),
        }
    }
}
