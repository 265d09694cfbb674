//! Prints leases for people.

use serde_json::Value;

use crate::cli::output::table;
use crate::words::{span, text};

pub(super) fn list(leases: &[Value]) -> String {
    let row = |lease: &Value| {
        [
            text(&lease["id"]).to_owned(),
            seconds(lease, "ttlSeconds"),
            seconds(lease, "remainingSeconds"),
        ]
    };
    table(["ID", "TERM", "REMAINING"], leases.iter().map(row)).concat()
}

/// One line about a live lease.
pub(super) fn summary(lease: &Value) -> String {
    let (term, left) = (seconds(lease, "ttlSeconds"), seconds(lease, "remainingSeconds"));
    let unless = if lease["renewOnUse"] == true {
        "it is renewed, or a workload that it holds is used"
    } else {
        "it is renewed"
    };
    let then = match lease["keepSeconds"].is_null() {
        true => String::new(),
        false => format!(
            " Its workloads then sleep, and what it holds is deleted {} later.",
            seconds(lease, "keepSeconds")
        ),
    };
    format!(
        "Lease {} has a term of {term}. It ends in {left} unless {unless}.{then}\n",
        text(&lease["id"])
    )
}

pub(super) fn holdings(id: &str, report: &Value) -> String {
    let mut out = match text(&report["state"]) {
        "live" if !report["lease"].is_null() => summary(&report["lease"]),
        "live" => format!("Lease {id} is being created or ended.\n"),
        "kept" => format!(
            "Lease {id} has ended. What it holds is deleted in {}, unless it is created again.\n",
            seconds(report, "keptSeconds")
        ),
        "ended" => format!("Lease {id} has ended, and what it holds is being deleted.\n"),
        "unknown" => format!(
            "There is no record of lease {id}, so nothing is deleted. `ebb lease end {id}` would delete what names it.\n"
        ),
        _ => format!("ebb cannot be sure of lease {id} at the moment, so nothing is deleted.\n"),
    };
    let objects = report["objects"].as_array().map_or(&[][..], Vec::as_slice);
    let row = |object: &Value| {
        ["resource", "namespace", "name", "note"].map(|key| text(&object[key]).to_owned())
    };
    out += &match objects {
        [] => "No object has its label.\n".to_owned(),
        _ => format!(
            "\n{}",
            table(["KIND", "NAMESPACE", "NAME", "NOTE"], objects.iter().map(row)).concat()
        ),
    };
    out.extend(
        report["omitted"]
            .as_u64()
            .filter(|&it| it > 0)
            .map(|count| format!("… and {count} more\n")),
    );
    out.extend(
        report["problems"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| format!("There may be others: {}\n", text(it))),
    );
    out
}

fn seconds(object: &Value, key: &str) -> String {
    span(object[key].as_u64().unwrap_or_default())
}
