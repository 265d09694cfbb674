//! Draws replicas, requests and faults over time.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, ObjectName};

use super::owner;
use crate::model::Model;
use crate::model::fact::{Fact, replicas};
use crate::scenario::{Action, Ref, Span};

const FUNCTIONS_MAX: usize = 12;
/// For each series. What comes later is not drawn.
const POINTS_MAX: usize = 1_000_000;
const WIDTH: f64 = 960.0;
const LEFT: f64 = 150.0;
const PLOT: f64 = WIDTH - LEFT - 30.0;
const LANE: f64 = 74.0;
const FAULT_ROW: f64 = 20.0;
const STYLE: &str = "text{font:12px sans-serif;fill:#24292f}.dim{fill:#656d76}.grid{stroke:#e1e4e8}\
    .ready{fill:#a5cdf5}.asked{fill:none;stroke:#0b5cad;stroke-width:1.5}.fault{fill:#8250df;fill-opacity:.55}\
    .band{fill:#8250df;fill-opacity:.07}.warm{stroke:#57606a}.cold{stroke:#d97706;stroke-width:2}.failed{stroke:#cf222e;stroke-width:2}";

#[derive(Default)]
pub(super) struct Picture {
    lanes: BTreeMap<ObjectName, Lane>,
    faults: BTreeMap<&'static str, Vec<(Time, Duration)>>,
}

#[derive(Default)]
struct Lane {
    /// The Deployment's count, and its ready pods, from each time on.
    counts: Vec<(Time, [u64; 2])>,
    requests: Vec<(Time, Fate)>,
}

/// Where several requests share a pixel, the last of these wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Warm,
    Cold,
    Failed,
}

impl Picture {
    pub(super) fn observe(&mut self, model: &Model, fact: &Fact<'_>) {
        match *fact {
            Fact::Step { step, .. } => {
                let name = if let Action::Api(trouble) = &step.action {
                    trouble.fault.into()
                } else {
                    (&step.action).into()
                };
                if let Some(Span(span)) = step.action.fault_span() {
                    push(self.faults.entry(name).or_default(), (model.now, span));
                }
            }
            Fact::Changed(change, _)
                if matches!(change.kind, Kind::Deployment | Kind::StatefulSet | Kind::Function) =>
            {
                let counts = change.after.as_ref().map_or([0, 0], |it| {
                    [replicas(it), it.status["readyReplicas"].as_u64().unwrap_or(0)]
                });
                let lane = owner(change).and_then(|function| self.lane(function));
                if change.kind != Kind::Function
                    && let Some(lane) = lane
                {
                    push(&mut lane.counts, (model.now, counts));
                }
            }
            Fact::RequestEnded { function, waited, cold, failure } => {
                let fate = if failure.is_some() {
                    Fate::Failed
                } else if cold {
                    Fate::Cold
                } else {
                    Fate::Warm
                };
                if let Some(lane) = self.lanes.get_mut(function) {
                    push(
                        &mut lane.requests,
                        (Time::ZERO + (model.now - Time::ZERO).saturating_sub(waited), fate),
                    );
                }
            }
            _ => {}
        }
    }

    fn lane(&mut self, function: ObjectName) -> Option<&mut Lane> {
        if self.lanes.len() < FUNCTIONS_MAX {
            Some(self.lanes.entry(function).or_default())
        } else {
            self.lanes.get_mut(&function)
        }
    }

    pub(super) fn draw(&self, end: Time) -> String {
        let seconds = (end - Time::ZERO).as_secs_f64().max(1.0);
        let x = |at: Time| LEFT + PLOT * ((at - Time::ZERO).as_secs_f64() / seconds).min(1.0);
        let top = 40.0;
        let mut y = 40.0;
        let mut body = Vec::new();
        for (name, lane) in &self.lanes {
            body.push(lane.draw(&Ref(name.clone()), y, x));
            y += LANE;
        }
        let mut bands = Vec::new();
        for (name, spans) in &self.faults {
            body.push(format!(r#"<text x="12" y="{}">{name}</text>"#, y + 14.0));
            let mut pixels: Vec<_> = spans
                .iter()
                .map(|&(at, span)| (x(at).round(), (x(at + span) - x(at)).max(2.0).round()))
                .collect();
            pixels.dedup();
            for (left, width) in pixels {
                body.push(format!(
                    r#"<rect class="fault" x="{left}" y="{}" width="{width}" height="12"/>"#,
                    y + 4.0
                ));
                bands.push(format!(
                    r#"<rect class="band" x="{left}" y="{top}" width="{width}" height="{}"/>"#,
                    y + 4.0 - top
                ));
            }
            y += FAULT_ROW;
        }
        let height = y + 34.0;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" width=\"{WIDTH}\" height=\"{height}\">\n\
            <style>{STYLE}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}\n{}\n{}\n{}\n</svg>\n",
            legend(),
            axis(seconds, top, y + 4.0),
            bands.join("\n"),
            body.join("\n"),
        )
    }
}

impl Lane {
    /// A name has only letters, digits, hyphens, dots and a slash, so it needs no escaping.
    fn draw(&self, name: &Ref, top: f64, x: impl Fn(Time) -> f64) -> String {
        let most = self.counts.iter().flat_map(|(_, counts)| *counts).max().unwrap_or(0).max(1);
        let base = top + LANE - 24.0;
        let steps = |series: usize| {
            let mut points: Vec<_> = self
                .counts
                .iter()
                .map(|&(at, counts)| ((x(at) * 2.0).round() / 2.0, counts[series]))
                .collect();
            points.dedup_by_key(|&mut (_, count)| count);
            let height = |count: u64| base - (LANE - 32.0) * count as f64 / most as f64;
            let path: String =
                points.iter().map(|&(x, count)| format!("H{x}V{:.1}", height(count))).collect();
            format!("M{LEFT} {base}{path}H{}", LEFT + PLOT)
        };
        let mut pixels = BTreeMap::new();
        for &(at, fate) in &self.requests {
            let worst = pixels.entry(x(at).round() as u32).or_insert(fate);
            *worst = fate.max(*worst);
        }
        let ticks = [(Fate::Warm, "warm"), (Fate::Cold, "cold"), (Fate::Failed, "failed")].map(
            |(fate, class)| {
                let path: String = pixels
                    .iter()
                    .filter(|(_, it)| **it == fate)
                    .map(|(x, _)| format!("M{x} {}v10", base + 4.0))
                    .collect();
                format!(r#"<path class="{class}" d="{path}"/>"#)
            },
        );
        format!(
            r#"<text x="12" y="{}" font-weight="bold">{name:.20}</text><text class="dim" x="12" y="{}">at most {most}</text>
<path class="ready" d="{}V{base}Z"/><path class="asked" d="{}"/>{}"#,
            base - 20.0,
            base - 4.0,
            steps(1),
            steps(0),
            ticks.concat(),
        )
    }
}

fn legend() -> String {
    let swatches = [
        ("replicas", r#"<path class="asked" d="M0 -4h14"/>"#, 0.0),
        ("ready pods", r#"<rect class="ready" y="-10" width="14" height="12"/>"#, 90.0),
        ("request", r#"<path class="warm" d="M10 -9v10"/>"#, 195.0),
        ("waited for a pod", r#"<path class="cold" d="M10 -9v10"/>"#, 280.0),
        ("failed", r#"<path class="failed" d="M10 -9v10"/>"#, 415.0),
        ("fault", r#"<rect class="fault" y="-10" width="14" height="12"/>"#, 495.0),
    ];
    swatches
        .map(|(label, swatch, x)| {
            format!(
                r#"<g transform="translate({} 22)">{swatch}<text x="20">{label}</text></g>"#,
                LEFT + x
            )
        })
        .concat()
}

fn axis(seconds: f64, top: f64, bottom: f64) -> String {
    let steps =
        [1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 86_400, 7 * 86_400];
    let step =
        steps.into_iter().find(|&step| seconds / f64::from(step) <= 10.0).unwrap_or(28 * 86_400);
    let (unit, suffix) = [(86_400, "d"), (3600, "h"), (60, "m")]
        .into_iter()
        .find(|(unit, _)| step % unit == 0)
        .unwrap_or((1, "s"));
    let marks = (0..).map(|index| index * step).take_while(|&at: &u32| f64::from(at) <= seconds).map(|at| {
        let x = (LEFT + PLOT * f64::from(at) / seconds).round();
        format!(r#"<path class="grid" d="M{x} {top}V{bottom}"/><text class="dim" x="{x}" y="{}" text-anchor="middle">{}{suffix}</text>"#, bottom + 16.0, at / unit)
    });
    marks.collect()
}

fn push<T>(series: &mut Vec<T>, point: T) {
    if series.len() < POINTS_MAX {
        series.push(point);
    }
}
