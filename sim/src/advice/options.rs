//! The settings that `ebb-sim advise` compares, and what it assumes.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, ensure};
use ebb_core::api::Labels;

use super::manifests::Size;
use crate::scenario::Span;
use crate::traffic_run::Setup;

const SETTINGS_MAX: usize = 20;
/// This is a Service's, and applies under `auto` while there is too little history.
const IDLE_DEFAULT: Duration = Duration::from_secs(15 * 60);

#[derive(clap::Args)]
#[group(id = "advice")]
pub(crate) struct Options {
    /// The idle times to compare with never sleeping: durations, or `auto`
    #[arg(
        long,
        value_name = "SETTING,...",
        value_delimiter = ',',
        default_value = "1m,5m,15m,1h,auto"
    )]
    idle: Vec<Setting>,
    /// The lower bound for `auto`, as in ebb/idle-min [default: 30s]
    #[arg(long, value_name = "DURATION")]
    idle_min: Option<Span>,
    /// The upper bound for `auto`, as in ebb/idle-max [default: 1h]
    #[arg(long, value_name = "DURATION")]
    idle_max: Option<Span>,
    /// How long a pod takes to become ready. `ebb why` shows that of a real wake
    #[arg(long, value_name = "DURATION", default_value = "2s")]
    pub(super) pod_start: Span,
    /// For the recommendation, how much of one pod's time it is worth to avoid one cold start
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    pub(super) cold_start_cost: Span,
    /// Deployments, StatefulSets or Functions, for their replicas, CPU and memory. Services and Ingresses
    /// beside them help to match them with the traffic. This can be repeated
    #[arg(long = "manifest", short = 'f', value_name = "FILE")]
    pub(super) manifests: Vec<PathBuf>,
    /// The price of one core for one hour
    #[arg(long, value_name = "PRICE", value_parser = price)]
    pub(super) cpu_price: Option<f64>,
    /// The price of one GiB for one hour
    #[arg(long, value_name = "PRICE", value_parser = price)]
    pub(super) memory_price: Option<f64>,
}

#[derive(Clone)]
pub(super) struct Setting {
    pub(super) typed: String,
    pub(super) idle: Idle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Idle {
    Fixed(Duration),
    Auto,
    Never,
}

impl Options {
    /// Those that were asked for, and then `never`.
    pub(super) fn settings(&self) -> Result<Vec<Setting>> {
        let mut settings = Vec::<Setting>::new();
        for setting in self.idle.iter().filter(|it| it.idle != Idle::Never) {
            if settings.iter().all(|earlier| earlier.typed != setting.typed) {
                settings.push(setting.clone());
            }
        }
        ensure!(
            (1..=SETTINGS_MAX).contains(&settings.len()),
            "--idle needs from 1 to {SETTINGS_MAX} settings besides `never`"
        );
        let mistakes = ebb_core::annotation_mistakes(&self.annotations_for_auto());
        ensure!(
            mistakes.is_empty(),
            "--idle-min and --idle-max must be from 1s to 30d, and in that order"
        );
        let never = self.idle.iter().find(|it| it.idle == Idle::Never).cloned();
        settings.push(never.unwrap_or(Setting { typed: "never".into(), idle: Idle::Never }));
        Ok(settings)
    }

    /// Never sleeping needs no simulation.
    pub(super) fn setup(&self, idle: Idle) -> Option<Setup> {
        let (idle, annotations) = match idle {
            Idle::Fixed(idle) => (idle, Labels::new()),
            Idle::Auto => (IDLE_DEFAULT, self.annotations_for_auto()),
            Idle::Never => return None,
        };
        Some(Setup { pod_start: self.pod_start.0, idle, annotations })
    }

    pub(super) fn check_prices(&self, sizes: &[Size], notes: &mut Vec<String>) -> Result<()> {
        let cpu = ("--cpu-price", self.cpu_price, sizes.iter().any(|it| it.cpu_millis.is_some()));
        let memory =
            ("--memory-price", self.memory_price, sizes.iter().any(|it| it.memory_bytes.is_some()));
        let priced = Vec::from_iter([cpu, memory].into_iter().filter(|it| it.1.is_some()));
        ensure!(
            priced.is_empty() || priced.iter().any(|it| it.2),
            "a price needs a --manifest whose pods request CPU or memory, and that matches a workload of the traffic"
        );
        let unused = priced.iter().filter(|it| !it.2);
        notes.extend(
            unused.map(|(flag, ..)| format!("{flag} has no effect, because no pod requests that")),
        );
        Ok(())
    }

    fn annotations_for_auto(&self) -> Labels {
        let bounds = [("ebb/idle-min", self.idle_min), ("ebb/idle-max", self.idle_max)];
        let given =
            bounds.into_iter().filter_map(|(key, span)| Some((key.into(), span?.to_string())));
        given.chain([("ebb/idle".into(), "auto".into())]).collect()
    }
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let typed = text.trim().to_owned();
        let idle = match typed.to_lowercase().as_str() {
            "auto" => Idle::Auto,
            "never" => Idle::Never,
            lower => {
                let mistakes =
                    ebb_core::annotation_mistakes(&[("ebb/idle".into(), lower.into())].into());
                let span = lower.parse::<Span>().ok().filter(|_| mistakes.is_empty());
                Idle::Fixed(
                    span.ok_or("expected auto, or a duration from 1s to 30d such as 10m")?.0,
                )
            }
        };
        Ok(Self { typed, idle })
    }
}

fn price(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it| (0.0..1e12).contains(it))
        .ok_or("expected a number such as 0.04, with no currency")
}
