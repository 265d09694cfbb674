//! Puts a workload's last uses into words for `ebb why`, and suggests a rule for a client that comes regularly.

use serde_json::Value;

use crate::words::{span, text};

/// Returns the label and the text of each line.
pub(super) fn lines(uses: &[Value]) -> Vec<(&'static str, String)> {
    let line = |used: &Value| {
        (if used["wokeIt"] == true { "Woken by:" } else { "Used by:" }, describe(used))
    };
    let regular = uses.iter().filter(|used| used["everySeconds"].is_u64());
    let hint = |used| {
        match rule(used) {
Some(rule) => ("Hint:", format!("if that is a monitor, add this rule to ebb/ignore: {rule}")),
None => ("Hint:", "if that is a monitor, give it a path or a user agent of its own, and add that to ebb/ignore".into()),
}
    };
    uses.iter().map(line).chain(regular.map(hint)).collect()
}

fn describe(used: &Value) -> String {
    let mut words = match used["method"].as_str() {
        Some(method) => format!("{method} {}", text(&used["path"]).escape_debug()),
        None => "a connection".to_owned(),
    };
    words += &format!(" from {}", text(&used["source"]));
    if !text(&used["agent"]).is_empty() {
        words += &format!(" ({})", text(&used["agent"]).escape_debug());
    }
    words.extend(used["everySeconds"].as_u64().map(|gap| format!(", every {}, last", span(gap))));
    let joint = if used["everySeconds"].is_u64() { "" } else { "," };
    format!("{words}{joint} {} ago", span(used["secondsAgo"].as_u64().unwrap_or(0)))
}

/// The rule must not match people, so it names the product in the user agent as well as the path.
/// The source will not do for HTTP, because that is often an ingress controller.
fn rule(used: &Value) -> Option<String> {
    if used["method"].is_null() {
        return Some(format!("from={}", text(&used["source"])));
    }
    let agent = text(&used["agent"]);
    let product = match agent.split_once("compatible; ") {
        Some((_, rest)) => format!("*{}", rest.split(['/', ';', ')']).next().unwrap_or_default()),
        None => agent.split('/').next().unwrap_or_default().to_owned(),
    };
    let path = format!("path={}", value(text(&used["path"])));
    match product.as_str() {
        _ if agent.is_empty() => Some(format!("{path} agent=\"\"")),
        "" | "*" | "Mozilla" => None,
        _ => Some(format!("{path} agent={}", value(&format!("{product}*")))),
    }
}

/// A client chooses this text, and it may be pasted into a shell. So all but plain characters become wildcards.
fn value(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "/._-~%:@+".contains(it);
    text.chars().map(|it| if is_plain(it) { it } else { '*' }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::rule;

    #[test]
    fn a_suggested_rule_matches_the_monitor_and_not_a_browser() {
        let of = |agent| {
            rule(&json!({"method": "GET", "path": "/", "agent": agent, "source": "10.0.0.7"}))
                .unwrap_or_default()
        };
        assert_eq!(of("Uptime-Kuma/1.23"), "path=/ agent=Uptime-Kuma*");
        assert_eq!(of("Mozilla/5.0 (compatible; UptimeRobot/2.0)"), "path=/ agent=*UptimeRobot*");
        assert_eq!(of("Mozilla/5.0 (X11; Linux) Firefox/140.0"), "");
        assert_eq!(of(""), r#"path=/ agent="""#);
        assert_eq!(of("a'; $(reboot)/1"), "path=/ agent=a*****reboot**");
        assert_eq!(rule(&json!({"source": "10.0.0.7"})).unwrap(), "from=10.0.0.7");
    }
}
