//! The variables that are not flags: secrets, and those of Fission's executor.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Result, anyhow};

/// Variables of Fission's executor that ebb has no use for. A trailing `_` marks a prefix.
const IGNORED: [&str; 11] = [
    "ADOPT_EXISTING_RESOURCES",
    "CONTAINER_OBJECT_REAPER_INTERVAL",
    "ENABLE_FUNCTION_SERVICES",
    "EXECUTOR_SPECIALIZATION_CONCURRENCY",
    "FETCHER_",
    "FINALIZER_ENABLED",
    "FISSION_BUILDER_NAMESPACE",
    "OBJECT_REAPER_INTERVAL",
    "POD_READY_TIMEOUT",
    "PPROF_ENABLED",
    "SERVICEACCOUNT_CHECK_",
];

/// The process's variables. An empty one counts as unset.
pub(crate) struct Environment(BTreeMap<OsString, OsString>);

impl FromIterator<(OsString, OsString)> for Environment {
    fn from_iter<I: IntoIterator<Item = (OsString, OsString)>>(variables: I) -> Self {
        Self(variables.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }
}

impl Environment {
    pub(super) fn bytes(&self, name: &str) -> Option<&[u8]> {
        self.0.get(&OsString::from(name)).map(|value| value.as_encoded_bytes())
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        std::str::from_utf8(self.bytes(name)?).ok()
    }

    /// True as Go reads it.
    pub(super) fn is_true(&self, name: &str) -> bool {
        matches!(self.text(name), Some("1" | "t" | "T" | "true" | "True" | "TRUE"))
    }

    pub(super) fn parse<T, E: std::fmt::Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        self.text(name)
            .map(|text| parse(text).map_err(|error| anyhow!("{name} is {text:?}: {error}")))
            .transpose()
    }

    pub(super) fn ignored(&self) -> Vec<String> {
        let names = self.0.keys().filter_map(|name| name.to_str());
        let is_ignored = |name: &&str| {
            IGNORED.iter().any(|it| it == name || (it.ends_with('_') && name.starts_with(it)))
        };
        names.filter(is_ignored).map(str::to_owned).collect()
    }
}
