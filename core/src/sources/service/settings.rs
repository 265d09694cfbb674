//! The label and the annotations by which users steer this source, and those that ebb writes itself.

use std::time::Duration;

use crate::api::{AMBIENT_MESH, Labels};
pub(super) use crate::policy::keys::SLEEP;
use crate::policy::{Reader, SPAN, either, span};

/// The key that ebb adds to a Service's selector. No pod has it.
pub(super) const PROXIED: &str = "ebb/proxied";
/// On a Service, this says that ebb added that key, and not the user.
pub(super) const ADDED_KEY: &str = "ebb/added-key";
/// On a workload, this says that ebb has scaled it to zero, and from which count.
pub(super) const ASLEEP: &str = "ebb/asleep";

/// On a Service that ebb has made for a Function, this label holds that Function's UID.
pub(super) const OWNER: &str = "ebb/function-uid";

const START_TIMEOUT: &str = "ebb/start-timeout";
pub(super) const TARGET: &str = "ebb/target";
const PROTOCOL: &str = "ebb/protocol";
pub(in crate::sources) const BYPASS_POLICY: &str = "ebb/bypass-network-policy";

pub(super) const ISTIO_INJECT: &str = "sidecar.istio.io/inject";
pub(super) const LINKERD_INJECT: &str = "linkerd.io/inject";
pub(super) const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";
pub(super) const SERVICE_UPSTREAM: &str = "nginx.ingress.kubernetes.io/service-upstream";

/// Whether a decision depends on the value of this annotation. None of these holds a secret.
pub(crate) fn reads_annotation(key: &str) -> bool {
    let own = [ADDED_KEY, ASLEEP, START_TIMEOUT, TARGET, PROTOCOL, BYPASS_POLICY];
    own.contains(&key)
        || [ISTIO_INJECT, LINKERD_INJECT, AMBIENT_MESH, INGRESS_CLASS, SERVICE_UPSTREAM]
            .contains(&key)
}

/// What the annotations say that only a Service has. The rest are read by [`policy`](crate::policy).
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Settings {
    /// How long a connection is held while no pod can take it.
    pub(super) start_timeout: Duration,
    /// The workload, as `deployment/web` or `statefulset/db`.
    pub(super) target: Option<String>,
    pub(super) may_bypass_policy: bool,
    /// Whether ports speak HTTP, each by its name or number. An empty one stands for all.
    pub(super) protocols: Vec<(String, bool)>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            start_timeout: Duration::from_secs(5 * 60),
            target: None,
            may_bypass_policy: false,
            protocols: Vec::new(),
        }
    }
}

impl Settings {
    /// A value that cannot be read is left at its default, and adds a sentence to `mistakes`.
    pub(super) fn read(annotations: &Labels, mistakes: &mut Vec<String>) -> Self {
        let mut reader = Reader::new(annotations, "its");
        let default = Self::default();
        let settings = Self {
            start_timeout: reader.get(START_TIMEOUT, SPAN, span).unwrap_or(default.start_timeout),
            target: reader.get(TARGET, "deployment/NAME or statefulset/NAME", target),
            may_bypass_policy: reader
                .get(BYPASS_POLICY, "true or false", |it| either(it, "true", "false"))
                == Some(true),
            protocols: reader
                .get(PROTOCOL, "http, tcp, or a list such as web=http,5432=tcp", protocols)
                .unwrap_or_default(),
        };
        mistakes.extend(reader.mistakes.iter().map(|mistake| mistake.message.to_string()));
        settings
    }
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
            (START_TIMEOUT, "90m"),
            (TARGET, "statefulset/db"),
            (BYPASS_POLICY, "true"),
            (PROTOCOL, "web=http,5432=tcp"),
        ];
        let typed = [
            (START_TIMEOUT, " 1H 30min\n"),
            (TARGET, "STS/db"),
            (BYPASS_POLICY, "True"),
            (PROTOCOL, "web = HTTP;\n5432=TCP,\n"),
        ];
        assert_eq!(read(&typed), (read(&usual).0, Vec::new()));
        assert_eq!(read(&usual).0.start_timeout, Duration::from_secs(5400));
    }

    #[test]
    fn all_mistakes_are_named_at_once() {
        let (settings, mistakes) =
            read(&[(PROTOCOL, "udp"), (START_TIMEOUT, "15"), (TARGET, "web")]);
        assert_eq!((settings, mistakes.len()), (Settings::default(), 3));
        assert_eq!(
            mistakes[0],
            r#"its annotation ebb/start-timeout cannot be read: it is "15", and must be a duration from 1s to 30d, such as 90s or 15m"#
        );
    }
}
