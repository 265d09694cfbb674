//! The label and the annotations by which users steer this source, and those that ebb writes itself.

use std::time::Duration;

use crate::api::{AMBIENT_MESH, Labels};

/// The label that asks ebb to manage a Service.
pub(super) const SLEEP: &str = "ebb/sleep";
/// The key that ebb adds to a Service's selector. No pod has it.
pub(super) const PROXIED: &str = "ebb/proxied";
/// On a Service, this says that ebb added that key, and not the user.
pub(super) const ADDED_KEY: &str = "ebb/added-key";
/// On a workload, this says that ebb has scaled it to zero, and from which count.
pub(super) const ASLEEP: &str = "ebb/asleep";

/// On a Service that ebb has made for a Function, this label holds that Function's UID.
pub(super) const OWNER: &str = "ebb/function-uid";

const IDLE: &str = "ebb/idle";
const START_TIMEOUT: &str = "ebb/start-timeout";
pub(super) const TARGET: &str = "ebb/target";
const IDLE_CONNECTIONS: &str = "ebb/idle-connections";
const PROTOCOL: &str = "ebb/protocol";
pub(in crate::sources) const BYPASS_POLICY: &str = "ebb/bypass-network-policy";

pub(super) const ISTIO_INJECT: &str = "sidecar.istio.io/inject";
pub(super) const LINKERD_INJECT: &str = "linkerd.io/inject";
pub(super) const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";
pub(super) const SERVICE_UPSTREAM: &str = "nginx.ingress.kubernetes.io/service-upstream";

const SPAN_MAX: Duration = Duration::from_secs(30 * 24 * 3600);

/// Whether a decision depends on the value of this annotation. None of these holds a secret.
pub(crate) fn reads_annotation(key: &str) -> bool {
    let own =
        [ADDED_KEY, ASLEEP, IDLE, START_TIMEOUT, TARGET, IDLE_CONNECTIONS, PROTOCOL, BYPASS_POLICY];
    own.contains(&key)
        || [ISTIO_INJECT, LINKERD_INJECT, AMBIENT_MESH, INGRESS_CLASS, SERVICE_UPSTREAM]
            .contains(&key)
}

/// What the annotations of one Service say.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Settings {
    pub(super) idle: Duration,
    /// How long a connection is held while no pod can take it.
    pub(super) start_timeout: Duration,
    /// The workload, as `deployment/web` or `statefulset/db`.
    pub(super) target: Option<String>,
    pub(super) closes_idle_connections: bool,
    pub(super) may_bypass_policy: bool,
    /// Whether ports speak HTTP, each by its name or number. An empty one stands for all.
    pub(super) protocols: Vec<(String, bool)>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            idle: Duration::from_secs(15 * 60),
            start_timeout: Duration::from_secs(5 * 60),
            target: None,
            closes_idle_connections: false,
            may_bypass_policy: false,
            protocols: Vec::new(),
        }
    }
}

impl Settings {
    /// A value that cannot be read is left at its default, and adds a sentence to `mistakes`.
    pub(super) fn read(annotations: &Labels, mistakes: &mut Vec<String>) -> Self {
        let mut reader = Reader { annotations, mistakes };
        let default = Self::default();
        let spans = "a duration from 1s to 30d, such as 90s or 15m";
        Self {
            idle: reader.get(IDLE, spans, span).unwrap_or(default.idle),
            start_timeout: reader.get(START_TIMEOUT, spans, span).unwrap_or(default.start_timeout),
            target: reader.get(TARGET, "deployment/NAME or statefulset/NAME", target),
            closes_idle_connections: reader
                .get(IDLE_CONNECTIONS, "keep or close", |it| either(it, "close", "keep"))
                == Some(true),
            may_bypass_policy: reader
                .get(BYPASS_POLICY, "true or false", |it| either(it, "true", "false"))
                == Some(true),
            protocols: reader
                .get(PROTOCOL, "http, tcp, or a list such as web=http,5432=tcp", protocols)
                .unwrap_or_default(),
        }
    }
}

struct Reader<'a> {
    annotations: &'a Labels,
    mistakes: &'a mut Vec<String>,
}

impl Reader<'_> {
    fn get<T>(
        &mut self,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let text = self.annotations.get(key)?;
        let value = parse(&text.trim().to_lowercase());
        if value.is_none() {
            let shown = String::from_iter(text.chars().take(60));
            self.mistakes
                .push(format!("its annotation {key} is {shown:?}, and must be {expected}"));
        }
        value
    }
}

pub(super) fn either(text: &str, yes: &str, no: &str) -> Option<bool> {
    match text {
        _ if text.eq_ignore_ascii_case(yes) => Some(true),
        _ if text.eq_ignore_ascii_case(no) => Some(false),
        _ => None,
    }
}

fn span(text: &str) -> Option<Duration> {
    humantime::parse_duration(text)
        .ok()
        .filter(|span| (Duration::from_secs(1)..=SPAN_MAX).contains(span))
}

/// This takes the spellings that kubectl does.
fn target(text: &str) -> Option<String> {
    let (kind, name) = text.split_once('/')?;
    let kind = match kind.trim_end_matches(".apps") {
        "deployment" | "deployments" | "deploy" => "deployment",
        "statefulset" | "statefulsets" | "sts" => "statefulset",
        _ => return None,
    };
    crate::api::is_dns_subdomain(name).then(|| format!("{kind}/{name}"))
}

fn protocols(text: &str) -> Option<Vec<(String, bool)>> {
    let entries = text.split([',', ';', '\n']).filter(|entry| !entry.trim().is_empty());
    let read = |entry: &str| {
        let (port, protocol) = entry.split_once('=').unwrap_or(("", entry));
        Some((port.trim().to_owned(), either(protocol.trim(), "http", "tcp")?))
    };
    entries.map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(annotations: &[(&str, &str)]) -> (Settings, Vec<String>) {
        let annotations =
            annotations.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let mut mistakes = Vec::new();
        (Settings::read(&annotations, &mut mistakes), mistakes)
    }

    #[test]
    fn other_spellings_mean_the_same_as_the_usual_ones() {
        let usual = [
            (IDLE, "90m"),
            (TARGET, "statefulset/db"),
            (IDLE_CONNECTIONS, "close"),
            (PROTOCOL, "web=http,5432=tcp"),
        ];
        let typed = [
            (IDLE, " 1H 30min\n"),
            (TARGET, "STS/db"),
            (IDLE_CONNECTIONS, "Close"),
            (PROTOCOL, "web = HTTP;\n5432=TCP,\n"),
        ];
        assert_eq!(read(&typed), (read(&usual).0, Vec::new()));
        assert_eq!(read(&usual).0.idle, Duration::from_secs(5400));
    }

    #[test]
    fn all_mistakes_are_named_at_once() {
        let (settings, mistakes) = read(&[(IDLE, "15"), (START_TIMEOUT, "0s"), (TARGET, "web")]);
        assert_eq!((settings, mistakes.len()), (Settings::default(), 3));
        assert_eq!(
            mistakes[0],
            r#"its annotation ebb/idle is "15", and must be a duration from 1s to 30d, such as 90s or 15m"#
        );
    }
}
