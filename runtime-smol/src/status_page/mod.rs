//! The status page, which shows every workload and lease. It has no script, loads nothing, and reloads itself.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::{Value, json};

use crate::words::{holds, hours, items, rough_span, shown_name, text, time_asleep};

pub(crate) const PATH: &str = "/v1/status";
const RELOAD_SECONDS: u32 = 5;

/// The page is put together a piece at a time, so that the reports of all workloads are never held at once.
#[derive(Default)]
pub(crate) struct Page {
    workload_rows: Vec<((String, String), Markup)>,
    lease_rows: Vec<Markup>,
    /// By each workload, which several Services can lead to: whether it sleeps, and its savings.
    totals: BTreeMap<(String, String), (bool, [f64; 4])>,
    notes: Vec<String>,
}

impl Page {
    pub(crate) fn add_workload(&mut self, report: &Value) {
        let (namespace, name) = (text(&report["namespace"]).to_owned(), shown_name(report));
        let amounts = ["cpuHours", "memoryGibHours", "coldStarts", "waits"]
            .map(|key| report["savings"][key].as_f64().unwrap_or(0.0));
        let workload = report["workload"].as_str().unwrap_or(&name).to_owned();
        self.totals.insert((namespace.clone(), workload), (report["phase"] == "asleep", amounts));
        self.workload_rows.push(((namespace, name), workload_row(report)));
    }

    pub(crate) fn add_lease(&mut self, lease: &Value) {
        let options = &lease["options"];
        self.lease_rows.push(html! {
            tr {
                th { (text(&lease["id"])) }
                td.number { (rough_span(&lease["ttlSeconds"])) }
                td.number { (rough_span(&lease["remainingSeconds"])) }
                td { @if options["renewOnUse"] == true { "its holder, or any use" } @else { "its holder" } }
                td { @if options["keepSeconds"].is_u64() { "kept asleep for " (rough_span(&options["keepSeconds"])) } @else { "deleted" } }
            }
        });
    }

    /// Says what is missing from the page.
    pub(crate) fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(crate) fn finish(mut self) -> String {
        self.workload_rows.sort_by(|(left, _), (right, _)| left.cmp(right));
        let asleep = self.totals.values().filter(|(is_asleep, _)| *is_asleep).count();
        let [cpu, memory, cold_starts, waits] = [0, 1, 2, 3]
            .map(|index| self.totals.values().fold(0.0, |sum, (_, amounts)| sum + amounts[index]));
        let title = format!("{asleep} of {} asleep", self.totals.len());
        let headings = ["Asleep", "CPU-hours", "GiB-hours", "Cold starts", "Waits"];
        document(
            &title,
            &html! {
                @for note in &self.notes { p.fault { (note) } }
                div.figures {
                    p { b { (asleep) " of " (self.totals.len()) } "workloads are asleep" }
                    p { b { (hours(&json!(cpu))) } "CPU-hours given back" }
                    p { b { (hours(&json!(memory))) } "GiB-hours given back" }
                    p { b { (cold_starts) } "cold starts" }
                    p { b { (waits) } "clients have waited" }
                }
                h2 { "Workloads" }
                @if self.workload_rows.is_empty() {
                    p.soft { "There are none. To add one, run " code { "ebb manage service/NAME" } "." }
                } @else {
                    div.wide { table {
                        tr.soft { th { "Name" } th { "State" } th { "Why" } @for it in headings { th.number { (it) } } }
                        @for (_, row) in &self.workload_rows { (row) }
                    } }
                    p.soft { "The figures count from when the present leader took each workload over. The metrics keep the history." }
                }
                h2 { "Leases" }
                @if self.lease_rows.is_empty() {
                    p.soft { "None is live." }
                } @else {
                    div.wide { table {
                        tr.soft { th { "Id" } th.number { "Term" } th.number { "Ends in" } th { "Renewed by" } th { "At its end, what it holds is" } }
                        @for row in &self.lease_rows { (row) }
                    } }
                }
            },
        )
    }
}

/// What stands in for the page while it cannot be fetched.
pub(crate) fn unreachable(cause: &str) -> String {
    document("not reachable", &html! { p.fault { (cause) } p.soft { "This page keeps trying." } })
}

pub(crate) fn response(status: StatusCode, page: Bytes) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(page));
    *response.status_mut() = status;
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (
            CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
        ),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn document(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width";
            meta http-equiv="refresh" content=(RELOAD_SECONDS);
            title { "ebb: " (title) }
            link rel="icon" href="data:,";
            style { (PreEscaped(include_str!("style.css"))) }
            h1 { "ebb" }
            (body)
        }
    };
    page.into_string()
}

fn workload_row(report: &Value) -> Markup {
    let (savings, phase) = (&report["savings"], text(&report["phase"]));
    let faults = [&report["message"]].into_iter().chain(items(&report["mistakes"]));
    html! {
        tr {
            th { span.soft { (text(&report["namespace"])) "/" } (shown_name(report)) }
            td.state.(phase) { (phase) @if report["replicas"] != 0 { span.soft { " " (report["readyReplicas"]) "/" (report["replicas"]) } } }
            td {
                @for fault in faults.filter_map(Value::as_str) { div.fault { (fault) } }
                @for reason in reasons(report) { div { (reason) } }
            }
            @if savings.is_object() {
                td.number { (time_asleep(savings)) }
                @for key in ["cpuHours", "memoryGibHours"] { td.number { (hours(&savings[key])) } }
                @for key in ["coldStarts", "waits"] { td.number { (savings[key]) } }
            } @else {
                td colspan="5" {}
            }
        }
    }
}

/// Why the workload is as it is, and what will change that.
fn reasons(report: &Value) -> Vec<String> {
    let in_time = |seconds: &Value| seconds.is_u64().then(|| rough_span(seconds));
    let last_use = items(&report["recentUses"]).first().map(|it| {
        let words =
            ["method", "path", "agent", "source"].into_iter().filter_map(|key| it[key].as_str());
        format!(
            "Last used {} ago: {}",
            rough_span(&it["secondsAgo"]),
            Vec::from_iter(words).join(" ")
        )
    });
    let would_have_saved = report["observation"].get("wouldHaveSaved");
    let is_asleep = report["phase"] == "asleep";
    let others = [
        report["waitingFor"].as_str().map(|it| format!("Waiting: {it}")),
        in_time(&report["sleepsInSeconds"]).map(|it| format!("Sleeps in {it}")),
        in_time(&report["autoIdle"]["wakesInSeconds"])
            .filter(|_| is_asleep)
            .map(|it| format!("Wakes in {it}, ahead of an expected use")),
        report["wakesAt"].as_str().map(|it| format!("Its hours begin at {it}")),
        would_have_saved.map(|it| {
            format!("Would have slept {}; cold starts: {}", time_asleep(it), it["coldStarts"])
        }),
        report["lease"].as_str().map(|it| format!("Belongs to lease {it}")),
        last_use,
    ];
    holds(report)
        .map(|hold| format!("Held by {hold}"))
        .chain(others.into_iter().flatten())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_behind_two_services_counts_once_and_no_text_becomes_markup() {
        let hostile = r#""><b>"#;
        let mut page = Page::default();
        for name in ["web", hostile] {
            page.add_workload(&json!({
                "namespace": "shop", "name": name, "workload": "deployment/web", "ports": [], "phase": "asleep", "replicas": 0,
                "message": hostile, "mistakes": [hostile], "recentUses": [{"agent": hostile}],
                "savings": {"cpuHours": 1.5, "coldStarts": 2, "waits": 3},
            }));
        }
        page.add_lease(&json!({"id": hostile}));
        page.add_note(hostile.into());
        let page = page.finish();
        assert!(
            page.contains("ebb: 1 of 1 asleep") && page.contains("<b>1.50</b>CPU-hours"),
            "{page}"
        );
        assert_eq!(page.matches("&quot;&gt;&lt;b&gt;").count(), 9);
        assert_eq!(page.matches("<b>").count(), 5);
    }
}
