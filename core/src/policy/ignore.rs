//! The rules of `ebb/ignore`, which say what is not use. A rule is a line of `key=value` pairs, all of
//! which must match.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use ipnet::IpNet;
use wildmatch::WildMatchPattern;

use super::annotations::quote;
use crate::Client;

const RULES_MAX: usize = 100;
/// The time that a match takes grows with the length of its pattern.
const VALUE_BYTES_MAX: usize = 256;
const STATUS_DEFAULT: u16 = 200;

/// How the user agents begin of the kubelet, of metrics scrapers, and of the health checks of the
/// load balancers of AWS, Google Cloud and Azure, and of Envoy.
const PROBES: [&str; 9] = [
    "kube-probe/",
    "Prometheus/",
    "vm_promscrape",
    "ELB-HealthChecker/",
    "Amazon-Route53-Health-Check-Service",
    "GoogleHC/",
    "Load Balancer Agent",
    "Edge Health Probe",
    "Envoy/HC",
];

/// Only `*` is a wildcard. The crate wants a second, and no annotation holds a NUL.
type Pattern = WildMatchPattern<'*', '\0'>;

#[derive(Default)]
pub(super) struct Rules {
    rules: Vec<Rule>,
    /// This is set by a line that says `probes` or `no-probes`.
    pub(super) ignores_probes: Option<bool>,
}

#[derive(Default)]
struct Rule {
    path: Option<Pattern>,
    method: Option<Pattern>,
    agent: Option<Pattern>,
    from: Option<IpNet>,
    status: Option<u16>,
}

pub(super) fn is_probe(agent: &str) -> bool {
    PROBES.iter().any(|probe| agent.starts_with(probe))
}

/// The rules of an `ebb/ignore` annotation, for a program that applies them to a log.
#[derive(Clone, Default)]
pub struct IgnoreRules(Arc<Rules>);

impl IgnoreRules {
    /// Whether a managed Service with these rules would not count the client's request as use.
    pub fn ignores(&self, client: &Client) -> bool {
        let is_probe = client.request.as_ref().is_some_and(|it| is_probe(&it.agent));
        (is_probe && self.0.ignores_probes != Some(false)) || self.0.status_for(client).is_some()
    }
}

impl FromStr for IgnoreRules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Rules::parse(text).map(|rules| Self(rules.into()))
    }
}

impl Rules {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut rules = Self::default();
        for words in split(text)? {
            match words.concat().to_lowercase().as_str() {
                "" => {}
                "probes" => rules.ignores_probes = Some(true),
                "no-probes" => rules.ignores_probes = Some(false),
                _ => rules.rules.push(Rule::parse(&words)?),
            }
        }
        if rules.rules.len() > RULES_MAX {
            return Err(format!("it has more than {RULES_MAX} rules"));
        }
        Ok(rules)
    }

    /// The status of the first rule that matches.
    pub(super) fn status_for(&self, client: &Client) -> Option<u16> {
        let rule = self.rules.iter().find(|rule| rule.matches(client))?;
        Some(rule.status.unwrap_or(STATUS_DEFAULT))
    }
}

impl Rule {
    fn parse(words: &[String]) -> Result<Self, String> {
        let mut rule = Self::default();
        for word in words {
            let Some((key, value)) = word.split_once('=') else {
                return Err(format!(
                    "{} is not a pair such as path=/healthz; put a value with spaces in quotes",
                    quote(word)
                ));
            };
            if rule.set(&key.to_lowercase(), value)? {
                return Err(format!("a rule has {key} twice; give each rule a line of its own"));
            }
        }
        if rule.from.is_none() && rule.patterns().iter().all(|it| it.is_none()) {
            return Err("a rule needs a path, a method, an agent or from".into());
        }
        Ok(rule)
    }

    /// This returns true if the rule had that key already.
    fn set(&mut self, key: &str, value: &str) -> Result<bool, String> {
        let wrong = |expected| format!("{key} is {}, and must be {expected}", quote(value));
        Ok(match key {
            _ if value.len() > VALUE_BYTES_MAX => return Err(wrong("at most 256 bytes long")),
            "path" if !value.starts_with(['/', '*']) || value.contains('?') => {
                return Err(wrong("a path without a query, such as /healthz or /static/*"));
            }
            "method" if value.is_empty() || value.contains(['|', '/']) => {
                return Err(wrong("one method, such as HEAD"));
            }
            "path" => self.path.replace(Pattern::new(value)).is_some(),
            "method" => self.method.replace(Pattern::new(&value.to_uppercase())).is_some(),
            "agent" | "user-agent" => {
                self.agent.replace(Pattern::new_case_insensitive(value)).is_some()
            }
            "from" => {
                let range = range(value).ok_or_else(|| wrong("a range such as 10.0.0.0/8"))?;
                self.from.replace(range).is_some()
            }
            "status" => {
                let status = value.parse().ok().filter(|it| (200..600).contains(it));
                self.status.replace(status.ok_or_else(|| wrong("from 200 to 599"))?).is_some()
            }
            _ => return Err(format!("{} is not path, method, agent, from or status", quote(key))),
        })
    }

    fn matches(&self, Client { address, request, .. }: &Client) -> bool {
        let texts = request.as_ref().map(|it| [&it.path, &it.method, &it.agent]);
        let matches = |(index, pattern): (usize, Option<&Pattern>)| {
            pattern.is_none_or(|pattern| texts.is_some_and(|texts| pattern.matches(texts[index])))
        };
        self.from.is_none_or(|range| address.is_some_and(|it| range.contains(&it)))
            && self.patterns().into_iter().enumerate().all(matches)
    }

    fn patterns(&self) -> [Option<&Pattern>; 3] {
        [self.path.as_ref(), self.method.as_ref(), self.agent.as_ref()]
    }
}

fn range(text: &str) -> Option<IpNet> {
    let single = || Some(text.parse::<IpAddr>().ok()?.to_canonical().into());
    text.parse().ok().or_else(single)
}

/// Returns the words of each rule. A line break or a semicolon ends a rule, and a space or a comma ends a
/// word, unless it stands in quotes or beside the equals sign.
fn split(text: &str) -> Result<Vec<Vec<String>>, String> {
    let mut rules = vec![Vec::new()];
    let mut word = String::new();
    let mut is_quoted = false;
    let mut chars = text.chars().chain(['\n']);
    while let Some(next) = chars.next() {
        match next {
            '"' | '\'' | '“' | '”' => {
                let ends = |it: &char| *it == next || (!next.is_ascii() && *it == '”');
                if !chars.clone().any(|it| ends(&it)) {
                    return Err("a quote is not closed".into());
                }
                word.extend(chars.by_ref().take_while(|it| !ends(it)));
                is_quoted = true;
            }
            ' ' if (word.ends_with('=') && !is_quoted)
                || chars.clone().find(|it| *it != ' ') == Some('=') => {}
            ';' | ',' | '\n' | '\r' | '\t' | ' ' => {
                if let Some(rule) = rules.last_mut().filter(|_| !word.is_empty()) {
                    rule.push(std::mem::take(&mut word));
                }
                is_quoted = false;
                if matches!(next, ';' | '\n') {
                    rules.push(Vec::new());
                }
            }
            _ => word.push(next),
        }
    }
    Ok(rules)
}
