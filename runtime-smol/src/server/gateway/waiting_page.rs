//! The page that a browser gets while its workload starts.
//!
//! The page needs no script. A `Refresh` header has the browser ask again at once, and that request is held
//! as the first was. So the browser gets the real answer as soon as there is one, and no request reaches the
//! workload twice.

use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use ebb_core::{StartProgress, StartStage};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFRESH, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;

use super::unserved::STATE;

const BUILT_IN: &str = include_str!("waiting_page.html");
const BUILT_IN_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
const FILE_BYTES_MAX: u64 = 256 << 10;
/// After a failure a request is answered without a hold, so the browser must pause by itself.
const SECONDS_AFTER_FAILURE: &str = "5";

/// This holds the operator's own page, if there is one.
#[derive(Clone, Default)]
pub(crate) struct WaitingPage(Option<Rc<str>>);

impl WaitingPage {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_string(&mut text))
            .with_context(|| format!("cannot read the waiting page {}", path.display()))?;
        ensure!(text.len() as u64 <= FILE_BYTES_MAX, "the waiting page is larger than 256 KiB");
        Ok(Self(Some(text.into())))
    }

    pub(super) fn respond(&self, progress: &StartProgress) -> Response<Full<Bytes>> {
        let has_failed = matches!(progress.workloads.first(), Some((_, StartStage::Failed)));
        let mut response = Response::new(self.fill(progress, has_failed).into());
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        let headers = [
            (CONTENT_TYPE, "text/html; charset=utf-8"),
            (CACHE_CONTROL, "no-store"),
            (RETRY_AFTER, if has_failed { SECONDS_AFTER_FAILURE } else { "1" }),
            (REFRESH, if has_failed { SECONDS_AFTER_FAILURE } else { "0" }),
            (STATE, if has_failed { "failed" } else { "starting" }),
        ];
        let policy = self.0.is_none().then_some((CONTENT_SECURITY_POLICY, BUILT_IN_POLICY));
        let headers = headers.into_iter().chain(policy);
        response
            .headers_mut()
            .extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
        response
    }

    /// The names are those of Kubernetes objects, which hold no character that HTML gives a meaning.
    fn fill(
        &self,
        StartProgress { name, workloads, .. }: &StartProgress,
        has_failed: bool,
    ) -> String {
        let (state, title, message) = if has_failed {
            let message = "Please tell whoever runs it. This page goes on trying.";
            ("failed", format!("{name} could not start"), message)
        } else {
            let message = "It sleeps while nobody uses it. This page moves on by itself.";
            ("starting", format!("Starting {name}"), message)
        };
        let item = |(name, stage): &(_, StartStage)| {
            let (word, _) = describe(*stage);
            format!("<li class=\"{word}\">{name}<span>{word}</span></li>")
        };
        let done: usize = workloads.iter().map(|(_, stage)| describe(*stage).1).sum();
        (self.0.as_deref().unwrap_or(BUILT_IN))
            .replace("{{name}}", name)
            .replace("{{state}}", state)
            .replace("{{title}}", &title)
            .replace("{{message}}", message)
            .replace("{{percent}}", &(done / workloads.len().max(1)).to_string())
            .replace("{{workloads}}", &String::from_iter(workloads.iter().map(item)))
    }
}

/// Returns the stage's word, and how many percent of a start it stands for.
fn describe(stage: StartStage) -> (&'static str, usize) {
    match stage {
        StartStage::Preparing => ("preparing", 35),
        StartStage::Starting => ("starting", 70),
        StartStage::Ready => ("ready", 100),
        StartStage::Failed => ("failed", 35),
        _ => ("waiting", 5),
    }
}
