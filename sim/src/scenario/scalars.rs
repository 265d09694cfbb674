//! Durations and object names, as a scenario writes them.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use ebb_core::api::ObjectName;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const SPAN_MAX: Duration = Duration::from_secs(366 * 24 * 3600);

/// A duration, written like `90s` or `1h 30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span(pub(crate) Duration);

impl Span {
    pub(crate) const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Parsed("a duration such as 90s or 5m", Self::from_str))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(text) {
            Ok(_) if text.contains('M') => {
                Err(format!("`{text}` would be months; minutes are `m`"))
            }
            Ok(span) if span <= SPAN_MAX => Ok(Self(span)),
            Ok(_) => Err(format!("`{text}` is longer than a year")),
            Err(_) => Err(format!("`{text}` is not a duration; write one like 90s, 5m or 1h 30m")),
        }
    }
}

/// An object, written `name` if it is in the namespace `default`, and else `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ref(pub(crate) ObjectName);

impl Ref {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (namespace, name) = text.split_once('/').unwrap_or(("default", text));
        let plain = |part: &str, others: &str| {
            (1..=253).contains(&part.len())
                && part
                    .chars()
                    .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || others.contains(c))
        };
        if plain(namespace, "-") && plain(name, "-.") {
            Ok(Self(ObjectName::new(namespace, name)))
        } else {
            Err(format!(
                "`{text}` is not a Kubernetes name: use lower-case letters, digits and hyphens"
            ))
        }
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if &*self.0.namespace == "default" {
            f.pad(&self.0.name)
        } else {
            f.pad(&self.0.to_string())
        }
    }
}

impl Serialize for Ref {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Ref {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Parsed("a name", Self::parse))
    }
}

/// Parses within the deserializer's call, where an error gets its line.
struct Parsed<T>(&'static str, fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        self.1(text).map_err(E::custom)
    }
}

/// Reads a mapping, or a bare name that stands for the mapping with nothing else set.
pub(super) fn or_name<'de, D: Deserializer<'de>, T: Deserialize<'de> + From<Ref>>(
    deserializer: D,
) -> Result<T, D::Error> {
    struct Either<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de> + From<Ref>> Visitor<'de> for Either<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a function's name, or a mapping")
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
            Ref::parse(text).map(T::from).map_err(E::custom)
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
            T::deserialize(MapAccessDeserializer::new(map))
        }
    }
    deserializer.deserialize_any(Either(PhantomData))
}
