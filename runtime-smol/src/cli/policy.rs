//! The flags that `ebb run` and `ebb manage` share. Each stands for an annotation of the same name.

use std::num::NonZeroU32;

use anyhow::{Result, ensure};
use ebb_core::api::Labels;

pub(super) const GROUP: &str = "ebb/group";
pub(super) const MODE: &str = "ebb/mode";
pub(super) const AUTO: &str = "auto";
pub(super) const SCALING: &str = "Scaling on requests";

#[derive(clap::Args)]
#[command(next_help_heading = "Sleeping and waking")]
pub(super) struct PolicyFlags {
    /// With --idle auto, the least time that it stays awake after a use [default: 30s]
    #[arg(long, value_name = "DURATION")]
    idle_min: Option<String>,
    /// With --idle auto, the most [default: 1h]
    #[arg(long, value_name = "DURATION")]
    idle_max: Option<String>,
    /// With observe, ebb never scales it, and `ebb why` says what would have happened [default: scale]
    #[arg(long, value_name = "MODE", value_parser = ["scale", "observe"])]
    pub(super) mode: Option<String>,
    /// Requests that are not use, such as 'path=/healthz' or 'agent=Uptime*'; repeat it for several
    #[arg(long, value_name = "RULE")]
    ignore: Vec<String>,
    /// Show browsers a page while it wakes
    #[arg(long)]
    waiting_page: bool,
    /// The hours in which it stays awake, such as 'Mon-Fri 08:00-19:00 Europe/Berlin'
    #[arg(long, value_name = "HOURS")]
    awake: Option<String>,
    /// The group with which it sleeps and wakes
    #[arg(long, value_name = "NAME")]
    pub(super) group: Option<String>,
    /// The members of that group that must be ready before it starts
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) needs: Vec<String>,
    /// With request, it starts beside them, and only its first request waits [default: start]
    #[arg(long, value_name = "WHAT", value_parser = ["start", "request"], requires = "needs")]
    needs_before: Option<String>,
    /// Give it a pod for every so many requests or connections in flight, in place of an HPA
    #[arg(long, value_name = "REQUESTS", help_heading = SCALING)]
    concurrency: Option<NonZeroU32>,
    /// The most that one pod gets at a time. The rest wait in order
    #[arg(long, value_name = "REQUESTS", help_heading = SCALING)]
    concurrency_limit: Option<NonZeroU32>,
    /// How long a pod must have been needless before it goes [default: 30s]
    #[arg(long, value_name = "DURATION", help_heading = SCALING)]
    scale_down_delay: Option<String>,
}

/// Forgetting a flag must not put a workload to sleep that was only to be observed.
pub(super) fn check_mode(name: &str, before: Option<&str>, is_given: bool) -> Result<()> {
    ensure!(
        is_given || !before.is_some_and(|it| it.trim().eq_ignore_ascii_case("observe")),
        "nothing was changed, because {name} is only observed; give --mode observe to keep that, or --mode scale"
    );
    Ok(())
}

impl PolicyFlags {
    pub(super) fn scales_on_requests(&self) -> bool {
        self.concurrency.or(self.concurrency_limit).is_some()
    }

    pub(super) fn is_observed(&self) -> bool {
        self.mode.as_deref() == Some("observe")
    }

    pub(super) fn annotations(&self) -> Result<Labels> {
        let joined =
            |values: &[String], separator| (!values.is_empty()).then(|| values.join(separator));
        let pairs = [
            ("ebb/idle-min", self.idle_min.clone()),
            ("ebb/idle-max", self.idle_max.clone()),
            (MODE, self.mode.clone()),
            ("ebb/ignore", joined(&self.ignore, "\n")),
            ("ebb/waiting-page", self.waiting_page.then(|| "true".to_owned())),
            ("ebb/awake", self.awake.clone()),
            (GROUP, self.group.clone()),
            ("ebb/needs", joined(&self.needs, ",")),
            ("ebb/needs-before", self.needs_before.clone()),
            ("ebb/concurrency", self.concurrency.map(|it| it.to_string())),
            ("ebb/concurrency-limit", self.concurrency_limit.map(|it| it.to_string())),
            ("ebb/scale-down-delay", self.scale_down_delay.clone()),
        ];
        let annotations =
            pairs.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        let mistakes = ebb_core::annotation_mistakes(&annotations);
        ensure!(mistakes.is_empty(), "nothing was changed, because {}", mistakes.join("; "));
        Ok(annotations)
    }
}
