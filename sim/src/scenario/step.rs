//! Reads one entry of `steps`, which says what happens and when.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, StringDeserializer};
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use strum::VariantNames;

use super::{Action, Span, is_default};

/// An action and its time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Step {
    pub(crate) at: Span,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) every: Option<Span>,
    /// Makes `every` the mean of a Poisson process.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) random: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) until: Option<Span>,
    #[serde(flatten)]
    pub(crate) action: Action,
}

/// Written by hand because `flatten` buffers its input, and an error would lose its line.
impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(StepVisitor)
    }
}

struct StepVisitor;

impl<'de> Visitor<'de> for StepVisitor {
    type Value = Step;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a step, such as {at: 10s, request: hello}")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Step, A::Error> {
        let mut at = Span::default();
        let mut every = None;
        let mut random = false;
        let mut until = None;
        let mut action = None;
        let actions = || Action::VARIANTS.join(", ");
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "at" => at = map.next_value()?,
                "every" => every = map.next_value()?,
                "random" => random = map.next_value()?,
                "until" => until = map.next_value()?,
                other if !Action::VARIANTS.contains(&other) => {
                    return Err(Error::custom(format!(
                        "`{other}` is not at, every, random, until or an action: {}",
                        actions()
                    )));
                }
                other if action.is_some() => {
                    return Err(Error::custom(format!(
                        "a step has one action, and `{other}` is a second"
                    )));
                }
                _ => {
                    action = Some(Action::deserialize(MapAccessDeserializer::new(Entry {
                        key: Some(key),
                        map: &mut map,
                    }))?)
                }
            }
        }
        let action = action
            .ok_or_else(|| Error::custom(format!("a step needs an action: {}", actions())))?;
        Ok(Step { at, every, random, until, action })
    }
}

/// The one entry of a map whose key has been read already.
struct Entry<'a, A> {
    key: Option<String>,
    map: &'a mut A,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Entry<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        self.key.take().map(|key| seed.deserialize(StringDeserializer::new(key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
