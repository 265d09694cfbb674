//! Works out which function a request's host or path names, and what a function's URL is.

use ebb_core::api::ObjectName;
use http::Uri;

use super::failure::Failure;

const LABEL_BYTES_MAX: usize = 63;

/// How functions are named in URLs.
#[derive(Clone)]
pub(crate) struct Addressing {
    /// Where clients reach the gateway.
    pub(crate) url: Uri,
    /// In lower case, with no dot at either end.
    pub(crate) domain: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Addressee<'a> {
    pub(super) function: ObjectName,
    /// The part of the path that named it, and the rest with the query.
    pub(super) prefix: &'a str,
    pub(super) rest: &'a str,
}

impl Addressing {
    pub(crate) fn url_of(&self, function: &ObjectName) -> String {
        let label = format!("{}--{}", function.name, function.namespace);
        match self.host_url() {
            Some(pattern) if readings(&label).count() == 1 => pattern.replace('*', &label),
            _ => format!("{}/{function}/", self.base_url()),
        }
    }

    pub(crate) fn base_url(&self) -> String {
        self.url.to_string().trim_end_matches('/').to_owned()
    }

    /// The URL for routing by host, with a `*` in place of the function.
    pub(crate) fn host_url(&self) -> Option<String> {
        let port = self.url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Some(format!(
            "{}://*.{}{port}/",
            self.url.scheme_str().unwrap_or("http"),
            self.domain.as_ref()?
        ))
    }

    /// `host` has no port.
    pub(super) fn find<'a>(
        &self,
        host: &str,
        path_and_query: &'a str,
    ) -> Result<Addressee<'a>, Failure> {
        let host = self
            .domain
            .as_ref()
            .map(|domain| (host.trim_end_matches('.').to_ascii_lowercase(), domain));
        let label =
            host.as_ref().and_then(|(host, domain)| host.strip_suffix(*domain)?.strip_suffix('.'));
        if let Some(label) = label.filter(|label| label.contains("--")) {
            let mut readings = readings(label);
            return match (readings.next(), readings.next()) {
                (Some(function), None) => {
                    Ok(Addressee { function, prefix: "", rest: path_and_query })
                }
                (Some(_), Some(_)) => Err(Failure::AMBIGUOUS_HOST),
                (None, _) => Err(Failure::NO_SUCH_FUNCTION),
            };
        }
        let path = path_and_query.split('?').next().unwrap_or_default();
        let mut segments = path.splitn(4, '/');
        let (Some(""), Some(namespace), Some(name)) =
            (segments.next(), segments.next(), segments.next())
        else {
            return Err(Failure::NO_SUCH_FUNCTION);
        };
        let (prefix, rest) = path_and_query.split_at(namespace.len() + name.len() + 2);
        Ok(Addressee { function: ObjectName::new(namespace, name), prefix, rest })
    }
}

/// Each way to read `{name}--{namespace}`. Either can hold `--` itself.
fn readings(label: &str) -> impl Iterator<Item = ObjectName> {
    let is_name =
        |part: &str| !part.is_empty() && part.trim_matches('-') == part && !part.contains('.');
    let label = if label.len() <= LABEL_BYTES_MAX { label } else { "" };
    label.match_indices('-').filter_map(move |(at, _)| {
        let name = &label[..at];
        let namespace = label[at..].strip_prefix("--")?;
        (is_name(name) && is_name(namespace)).then(|| ObjectName::new(namespace, name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addressing() -> Addressing {
        Addressing {
            url: Uri::from_static("https://gw.fn.example:8443"),
            domain: Some("fn.example".into()),
        }
    }

    #[test]
    fn a_request_names_its_function_by_host_or_else_by_path() {
        for (host, path, found) in [
            ("Web--Team.fn.example.", "/other/fn?x", Ok("team/web  /other/fn?x")),
            ("gw.fn.example", "/team/web/a//b?c=/d", Ok("team/web /team/web /a//b?c=/d")),
            ("web--team.notfn.example", "/n/f?q", Ok("n/f /n/f ?q")),
            ("a--b--c.fn.example", "/n/f", Err(400)),
            (&format!("{}--b.fn.example", "a".repeat(61)), "/n/f", Err(404)),
            ("a---b.fn.example", "/n/f", Err(404)),
            ("x.web--team.fn.example", "/n/f", Err(404)),
            ("localhost", "/team?/web", Err(404)),
            ("localhost", "*", Err(404)),
        ] {
            let result = addressing()
                .find(host, path)
                .map(|it| format!("{} {} {}", it.function, it.prefix, it.rest));
            assert_eq!(
                result.as_deref().map_err(|failure| failure.status.as_u16()),
                found,
                "{host} {path}"
            );
        }
    }

    #[test]
    fn a_function_that_no_host_can_name_gets_a_url_by_path() {
        let url = |name: &str| addressing().url_of(&ObjectName::new("team", name));
        assert_eq!(url("web"), "https://web--team.fn.example:8443/");
        assert_eq!(url("a--b"), "https://gw.fn.example:8443/team/a--b/");
        assert!(url(&"a".repeat(60)).starts_with("https://gw.fn.example:8443/team/"));
    }
}
