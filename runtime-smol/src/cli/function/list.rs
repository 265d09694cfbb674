//! `ebb list` prints a table of functions and managed Services, and can follow their changes.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::Format;
use super::place::Place;
use crate::cli::output::{print, table};
use crate::words::{hours, is_service, shown_name, span, text, time_asleep};

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// List those of every namespace that ebb watches
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Go on to print each function whose state changes
    #[arg(long, short)]
    watch: bool,
    /// Print ebb's own reports. With --watch, one on each line
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    place: Place,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let namespace = if self.all_namespaces { "".into() } else { self.place.namespace()? };
        let functions = self.fetch(&namespace)?;
        if self.watch {
            return self.follow(&namespace, functions);
        } else if self.output.is_some() {
            print(&format!("{:#}\n", json!({"items": functions})));
        } else if functions.is_empty() {
            eprintln!("there are no functions here, and no managed Services");
        } else {
            print(&self.lines(&functions).concat());
        }
        Ok(())
    }

    /// ebb may run only one of the two, and then refuses to list the other.
    fn fetch(&self, namespace: &str) -> Result<Vec<Value>> {
        let list =
            |kind| self.place.client.list_if_served(&format!("/v1/{kind}?namespace={namespace}"));
        match [list("functions")?, list("services")?, list("workers")?] {
            [Err(refusal), Err(_), _] => Err(refusal),
            lists => Ok(lists.into_iter().flatten().flatten().collect()),
        }
    }

    fn follow(&self, namespace: &str, mut functions: Vec<Value>) -> Result<()> {
        let mut before = BTreeMap::<String, Value>::new();
        let mut heading = self.output.is_none();
        loop {
            let key = |it: &Value| format!("{}/{}", it["namespace"], shown_name(it));
            let now: BTreeMap<_, _> = functions.iter().map(|it| (key(it), it.clone())).collect();
            let gone = before.iter().filter(|(key, _)| !now.contains_key(*key));
            functions.extend(gone.map(|(_, it)| {
                let mut gone = json!({"namespace": it["namespace"], "name": it["name"], "phase": "deleted", "replicas": 0, "readyReplicas": 0, "openRequests": 0});
                if is_service(it) {
                    gone["phase"] = "unmanaged".into();
                    gone["ports"] = json!([]);
                }
                gone
            }));
            let state = |it: &Value| {
                ["phase", "replicas", "readyReplicas", "reason"].map(|key| it[key].clone())
            };
            let lines = self.lines(&functions);
            let mut news =
                if std::mem::take(&mut heading) { lines[0].clone() } else { String::new() };
            for (function, line) in functions.iter().zip(&lines[1..]) {
                if before.get(&key(function)).map(state) != Some(state(function)) {
                    news +=
                        &if self.output.is_some() { format!("{function}\n") } else { line.clone() };
                }
            }
            if !print(&news) {
                return Ok(());
            }
            std::thread::sleep(POLL);
            before = now;
            functions = self.fetch(namespace)?;
        }
    }

    fn lines(&self, functions: &[Value]) -> Vec<String> {
        let row = |it: &Value| {
            let namespace = self.all_namespaces.then(|| format!("{}/", text(&it["namespace"])));
            let saved = |key: &str, show: fn(&Value) -> String| {
                it["savings"].get(key).map_or("-".into(), show)
            };
            [
                namespace.unwrap_or_default() + &shown_name(it),
                // As wide as the longest, so that the lines of a watch align.
                format!("{:7}", text(&it["phase"])),
                format!("{}/{}", it["readyReplicas"], it["replicas"]),
                it["openRequests"].to_string(),
                it["sleepsInSeconds"].as_u64().map_or("-".into(), span),
                it["reason"]
                    .as_str()
                    .or(it["mistakes"].as_array().map(|_| "Misconfigured"))
                    .unwrap_or("-")
                    .to_owned(),
                it["url"].as_str().unwrap_or("-").to_owned(),
                it.get("savings").map_or("-".into(), time_asleep),
                saved("cpuHours", hours),
                saved("memoryGibHours", hours),
                saved("coldStarts", Value::to_string),
                saved("waits", Value::to_string),
            ]
        };
        table(
            [
                "NAME",
                "PHASE",
                "READY",
                "REQUESTS",
                "SLEEPS IN",
                "FAULT",
                "URL",
                "ASLEEP",
                "CPU-H",
                "GIB-H",
                "COLD",
                "WAITS",
            ],
            functions.iter().map(row),
        )
    }
}
