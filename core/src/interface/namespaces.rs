//! The settings by which ebb follows namespaces as they come and go.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::api::{Labels, is_dns_subdomain};

/// Which namespaces ebb serves besides those that are named. They join and leave while it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct FollowConfig {
    /// Those whose labels match.
    pub selector: Option<LabelSelector>,
    /// Those that a `FissionTenant` names.
    pub fission_tenants: bool,
    /// Whether Functions are served in them. Services are if [`Config::services`](crate::Config::services) is set.
    pub functions: bool,
}

impl FollowConfig {
    /// The annotation on a namespace that names the ebb which manages its Services.
    pub const MANAGED_BY: &str = "ebb/managed-by";
}

impl Default for FollowConfig {
    fn default() -> Self {
        Self { selector: None, fission_tenants: false, functions: true }
    }
}

/// A label selector as kubectl takes it, such as `env=preview,team in (a,b),!frozen`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct LabelSelector {
    text: String,
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    /// With none, the label only has to exist.
    values: Vec<String>,
    is_negated: bool,
}

impl LabelSelector {
    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.requirements.iter().all(|Requirement { key, values, is_negated }| {
            let fits = |value| values.is_empty() || values.contains(value);
            labels.get(key).is_some_and(fits) != *is_negated
        })
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_in_brackets = false;
        let parts = text.split(|character| {
            is_in_brackets = character == '(' || (is_in_brackets && character != ')');
            character == ',' && !is_in_brackets
        });
        let requirements =
            parts.map(|part| Requirement::parse(part.trim())).collect::<Result<_, _>>()?;
        Ok(Self { text: text.trim().to_owned(), requirements })
    }
}

impl Requirement {
    fn parse(text: &str) -> Result<Self, String> {
        let (key, values, is_negated) = Self::split(text).ok_or_else(|| not_a_selector(text))?;
        let key = key.trim();
        if !is_label_key(key) {
            return Err(not_a_selector(text));
        }
        let values = Vec::from_iter(values.into_iter().map(|value| value.trim().to_owned()));
        match values.iter().find(|value| !value.is_empty() && !is_label_name(value)) {
            Some(value) => Err(format!("{value:?} cannot be the value of a label")),
            None => Ok(Self { key: key.to_owned(), values, is_negated }),
        }
    }

    fn split(text: &str) -> Option<(&str, Vec<&str>, bool)> {
        if let Some((head, list)) = text.split_once('(') {
            let (key, operator) = head.trim_end().rsplit_once(char::is_whitespace)?;
            let values = list.strip_suffix(')')?.split(',').collect();
            return matches!(operator, "in" | "notin").then(|| (key, values, operator == "notin"));
        }
        for (operator, is_negated) in [("!=", true), ("==", false), ("=", false)] {
            if let Some((key, value)) = text.split_once(operator) {
                return Some((key, vec![value], is_negated));
            }
        }
        Some((text.strip_prefix('!').unwrap_or(text), Vec::new(), text.starts_with('!')))
    }
}

fn not_a_selector(text: &str) -> String {
    format!(
        "{text:?} is none of KEY=VALUE, KEY!=VALUE, KEY, !KEY, KEY in (A,B) and KEY notin (A,B)"
    )
}

fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_label_name(name),
        None => is_label_name(key),
    }
}

fn is_label_name(name: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    name.len() <= 63
        && name.starts_with(is_alphanumeric)
        && name.ends_with(is_alphanumeric)
        && name.chars().all(|it| is_alphanumeric(it) || "-_.".contains(it))
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl TryFrom<String> for LabelSelector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<LabelSelector> for String {
    fn from(selector: LabelSelector) -> Self {
        selector.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_requirement_selects_as_in_kubernetes() {
        let labels = [("env", "preview"), ("example.com/team", "a"), ("blank", "")];
        let labels = Labels::from(labels.map(|(key, value)| (key.into(), value.into())));
        for (text, is_selected) in [
            ("env=preview", true),
            (" env == preview ", true),
            ("env=Preview", false),
            ("env!=preview", false),
            ("other!=preview", true),
            ("env", true),
            ("other", false),
            ("!other", true),
            ("!env", false),
            ("blank=", true),
            ("other=", false),
            ("example.com/team in (a, b),env", true),
            ("env in(staging,preview), example.com/team notin (a)", false),
            ("other notin (a)", true),
        ] {
            let selector: LabelSelector = text.parse().unwrap();
            assert_eq!(selector.matches(&labels), is_selected, "{text}");
        }
    }

    #[test]
    fn a_selector_that_cannot_be_read_is_refused_with_the_part_at_fault() {
        for (text, cause) in [
            ("", r#""" is none of"#),
            ("env=preview,", r#""" is none of"#),
            ("env: preview", r#""env: preview" is none of"#),
            ("a,env in (a,b", r#""env in (a,b" is none of"#),
            ("env within (a)", "is none of"),
            ("!env=a", "is none of"),
            ("env=pr-*", r#""pr-*" cannot be the value"#),
            ("env=a team=b", r#""a team=b" cannot be the value"#),
        ] {
            let error = text.parse::<LabelSelector>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
