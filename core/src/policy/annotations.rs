//! Parses the shared annotations of one object.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::hours::Hours;
use super::ignore::Rules;
use super::keys;
use crate::api::{Kind, Labels, Metadata, Name, is_dns_label, is_dns_subdomain};

const SPAN_MAX: Duration = Duration::from_secs(30 * 24 * 3600);
pub(crate) const SPAN: &str = "a duration from 1s to 30d, such as 90s or 15m";
const NEEDS_MAX: usize = 20;
const CONCURRENCY_MAX: u32 = 100_000;
const REPLICAS_MAX: u32 = 1_000;
/// Past this many, an object's other mistakes show once these are mended.
const MISTAKES_MAX: usize = 10;
const QUOTED_CHARS_MAX: usize = 60;

/// A field is `None` if its annotation is absent, or cannot be read.
pub(crate) struct Annotations {
    /// The fixed idle time.
    pub(super) idle: Option<Duration>,
    pub(super) is_idle_auto: bool,
    pub(super) idle_min: Option<Duration>,
    pub(super) idle_max: Option<Duration>,
    pub(super) is_observed: Option<bool>,
    pub(super) closes_idle_connections: Option<bool>,
    pub(super) ignore: Option<Rules>,
    pub(super) waiting_page: Option<bool>,
    pub(super) awake: Option<Hours>,
    pub(super) awake_until: Option<Timestamp>,
    pub(super) group: Option<Name>,
    pub(super) needs: Option<Vec<Name>>,
    pub(super) needs_before_start: Option<bool>,
    pub(super) early_probes: Option<bool>,
    /// These four are zero if the annotation is empty.
    pub(super) concurrency: Option<u32>,
    pub(super) concurrency_limit: Option<u32>,
    pub(super) min_replicas: Option<u32>,
    pub(super) max_replicas: Option<u32>,
    pub(super) scale_down_delay: Option<Duration>,
    /// The shared keys that the object has, readable or not.
    pub(super) keys: Vec<&'static str>,
    pub(crate) mistakes: Vec<Mistake>,
}

pub(crate) struct Mistake {
    /// The key that it is about, or the one that was most likely meant.
    pub(crate) key: &'static str,
    pub(crate) message: Name,
    /// ebb cannot tell what was meant by a value, so it keeps the workload awake.
    pub(crate) is_unreadable: bool,
}

impl Annotations {
    /// This returns `None` for an object that has nothing to say, as most have not.
    pub(crate) fn read(kind: Kind, metadata: &Metadata) -> Option<Arc<Self>> {
        let is_namespace = kind == Kind::Namespace;
        let mut keys = keys::SHARED.to_vec();
        keys.retain(|key| metadata.annotations.contains_key(*key));
        keys.shrink_to_fit();
        let mut of_keys = keys::mistakes(metadata, is_namespace).peekable();
        if keys.is_empty() && of_keys.peek().is_none() {
            return None;
        }
        let owner = if is_namespace { "its namespace's" } else { "its" };
        let mut reader = Reader::new(&metadata.annotations, owner);
        let idle = reader.get(keys::IDLE, &format!("auto or {SPAN}"), |it| match it {
            "auto" => Some(None),
            _ => span(it).map(Some),
        });
        let idle_min = reader.get(keys::IDLE_MIN, SPAN, span);
        Some(Arc::new(Self {
            idle: idle.flatten(),
            is_idle_auto: idle == Some(None),
            idle_min,
            idle_max: reader.get(
                keys::IDLE_MAX,
                &format!("{SPAN}, and at least ebb/idle-min"),
                |it| span(it).filter(|&max| Some(max) >= idle_min),
            ),
            is_observed: reader
                .get(keys::MODE, "scale or observe", |it| either(it, "observe", "scale")),
            closes_idle_connections: reader
                .get(keys::IDLE_CONNECTIONS, "keep or close", |it| either(it, "close", "keep")),
            ignore: reader.parse(keys::IGNORE, Rules::parse),
            waiting_page: reader
                .get(keys::WAITING_PAGE, "true or false", |it| either(it, "true", "false")),
            awake: reader.parse(keys::AWAKE, Hours::parse),
            awake_until: reader.get(
                keys::AWAKE_UNTIL,
                "a time such as 2026-03-01T18:00:00Z",
                |it| it.parse().ok(),
            ),
            group: reader.get(keys::GROUP, "a name of letters, digits and hyphens", |it| {
                (it.is_empty() || is_dns_label(it)).then(|| it.into())
            }),
            needs: reader.get(keys::NEEDS, "up to 20 names, such as db or service/api", needs),
            needs_before_start: reader
                .get(keys::NEEDS_BEFORE, "start or request", |it| either(it, "start", "request")),
            early_probes: reader
                .get(keys::EARLY_PROBES, "true or false", |it| either(it, "true", "false")),
            concurrency: reader.count(keys::CONCURRENCY, CONCURRENCY_MAX),
            concurrency_limit: reader.count(keys::CONCURRENCY_LIMIT, CONCURRENCY_MAX),
            min_replicas: reader.count(keys::MIN_REPLICAS, REPLICAS_MAX),
            max_replicas: reader.count(keys::MAX_REPLICAS, REPLICAS_MAX),
            scale_down_delay: reader.get(keys::SCALE_DOWN_DELAY, SPAN, span),
            keys,
            mistakes: reader.mistakes.into_iter().chain(of_keys).take(MISTAKES_MAX).collect(),
        }))
    }

    /// Whether the object itself names a group.
    pub(crate) fn has_group(&self) -> bool {
        self.keys.contains(&keys::GROUP) && self.group.as_deref() != Some("")
    }
}

/// Reads annotations one by one, and collects the mistakes in them.
pub(crate) struct Reader<'a> {
    annotations: &'a Labels,
    /// How a message refers to the object.
    owner: &'static str,
    pub(crate) mistakes: Vec<Mistake>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(annotations: &'a Labels, owner: &'static str) -> Self {
        Self { annotations, owner, mistakes: Vec::new() }
    }

    /// `parse` gets the value in lower case.
    pub(crate) fn get<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        self.parse(key, |text| {
            parse(&text.to_lowercase())
                .ok_or_else(|| format!("it is {}, and must be {expected}", quote(text)))
        })
    }

    /// An empty annotation gives zero.
    fn count(&mut self, key: &'static str, max: u32) -> Option<u32> {
        self.get(key, &format!("a whole number from 1 to {max}"), |text| match text {
            "" => Some(0),
            _ => text.parse().ok().filter(|count| (1..=max).contains(count)),
        })
    }

    fn parse<T>(
        &mut self,
        key: &'static str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let on_error = |flaw| {
            let message = format!("{} annotation {key} cannot be read: {flaw}", self.owner).into();
            self.mistakes.push(Mistake { key, message, is_unreadable: true });
        };
        parse(self.annotations.get(key)?.trim()).map_err(on_error).ok()
    }
}

/// Makes a user's text fit for a message.
pub(super) fn quote(text: &str) -> String {
    format!("{:?}", String::from_iter(text.chars().take(QUOTED_CHARS_MAX)))
}

pub(crate) fn either(text: &str, yes: &str, no: &str) -> Option<bool> {
    match text {
        _ if text.eq_ignore_ascii_case(yes) => Some(true),
        _ if text.eq_ignore_ascii_case(no) => Some(false),
        _ => None,
    }
}

pub(crate) fn span(text: &str) -> Option<Duration> {
    let span = humantime::parse_duration(text).ok()?;
    (Duration::from_secs(1)..=SPAN_MAX).contains(&span).then_some(span)
}

fn needs(text: &str) -> Option<Vec<Name>> {
    let words = text.split(|it: char| it.is_whitespace() || it == ',' || it == ';');
    let names = Option::<Vec<_>>::from_iter(words.filter(|it| !it.is_empty()).map(member_name))?;
    (names.len() <= NEEDS_MAX).then_some(names)
}

/// This takes the spellings of a kind that kubectl does.
fn member_name(text: &str) -> Option<Name> {
    let (kind, name) = text.split_once('/').unwrap_or(("", text));
    let kind = match kind.trim_end_matches(".apps") {
        "" => "",
        "service" | "services" | "svc" => "service/",
        "function" | "functions" | "fn" => "function/",
        "deployment" | "deployments" | "deploy" => "deployment/",
        "statefulset" | "statefulsets" | "sts" => "statefulset/",
        _ => return None,
    };
    is_dns_subdomain(name).then(|| format!("{kind}{name}").into())
}
