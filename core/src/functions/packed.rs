use serde::Serialize;
use serde_json::Value;

/// JSON kept as text, at a tenth of the size of a [`Value`], until a comparison needs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Packed(Box<str>);

impl Packed {
    pub(super) fn new(value: &impl Serialize) -> Self {
        Self(serde_json::to_string(value).expect("JSON values serialise").into())
    }

    pub(super) fn unpack(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}
