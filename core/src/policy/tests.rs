use std::sync::Arc;

use super::{Annotations, Settings};
use crate::api::{Kind, Metadata};
use crate::{Client, Screening};

fn read(kind: Kind, pairs: &[(&str, &str)]) -> Arc<Annotations> {
    let annotations = pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let metadata = Metadata { annotations: Arc::new(annotations), ..Metadata::default() };
    Annotations::read(kind, &metadata).unwrap()
}

fn alone(own: &Annotations) -> Settings<'_> {
    Settings { of_workload: None, own: Some(own), defaults: None }
}

/// Whether the hours include the time, and until when that holds.
fn period(hours: &str, now: &str) -> (bool, String) {
    let own = read(Kind::Service, &[("ebb/awake", hours)]);
    assert!(own.mistakes.is_empty(), "{}", own.mistakes[0].message);
    let period = alone(&own).hours_at(now.parse().unwrap()).unwrap();
    (period.is_awake, period.until.to_string())
}

fn awake_until(time: &str) -> (bool, String) {
    (true, time.into())
}

fn asleep_until(time: &str) -> (bool, String) {
    (false, time.into())
}

fn mistake(key: &str, value: &str) -> String {
    read(Kind::Service, &[(key, value)]).mistakes[0].message.to_string()
}

fn screen(rules: &str, from: &str, request: Option<[&str; 3]>) -> Screening {
    let own = read(Kind::Service, &[("ebb/ignore", rules)]);
    assert!(own.mistakes.is_empty(), "{}", own.mistakes[0].message);
    let mut client = Client::new(from.parse().unwrap());
    if let Some([method, path, agent]) = request {
        client = client.with_request(method, path, agent, false);
    }
    alone(&own).screen(&client, true)
}

#[test]
fn office_hours_end_on_friday_and_begin_again_on_monday() {
    let office = "Mon-Fri 08:00-19:00 Europe/Berlin";
    assert_eq!(period(office, "2026-01-02T06:59:59Z"), asleep_until("2026-01-02T07:00:00Z"));
    assert_eq!(period(office, "2026-01-02T07:00:00Z"), awake_until("2026-01-02T18:00:00Z"));
    assert_eq!(period(office, "2026-01-02T18:00:00Z"), asleep_until("2026-01-05T07:00:00Z"));
}

#[test]
fn an_overnight_window_belongs_to_its_first_day() {
    let night = "Fri 22:00-06:00 UTC";
    assert_eq!(period(night, "2026-01-02T05:00:00Z"), asleep_until("2026-01-02T22:00:00Z"));
    assert_eq!(period(night, "2026-01-03T05:00:00Z"), awake_until("2026-01-03T06:00:00Z"));
    assert_eq!(period(night, "2026-01-03T06:00:00Z"), asleep_until("2026-01-09T22:00:00Z"));
}

#[test]
fn windows_that_touch_or_overlap_are_one_period() {
    let hours = "Fri-Sun 00:00-24:00 UTC; Mon 00:00-10:00 America/New_York; Mon 00:00-06:00 UTC";
    assert_eq!(period(hours, "2026-01-02T12:00:00Z"), awake_until("2026-01-05T15:00:00Z"));
}

#[test]
fn hours_follow_the_local_clock_through_both_changes() {
    let day = "08:00-19:00 Europe/Berlin";
    assert_eq!(period(day, "2026-03-28T20:00:00Z"), asleep_until("2026-03-29T06:00:00Z"));
    assert_eq!(period(day, "2026-10-24T20:00:00Z"), asleep_until("2026-10-25T07:00:00Z"));
    let night = "22:00-06:00 Europe/Berlin";
    assert_eq!(period(night, "2026-03-28T21:00:00Z"), awake_until("2026-03-29T04:00:00Z"));
    assert_eq!(period(night, "2026-10-24T20:00:00Z"), awake_until("2026-10-25T05:00:00Z"));
}

#[test]
fn a_skipped_or_repeated_time_makes_the_window_longer() {
    let hours = "02:15-02:45 Europe/Berlin";
    assert_eq!(period(hours, "2026-03-29T00:15:00Z"), awake_until("2026-03-29T01:45:00Z"));
    assert_eq!(period(hours, "2026-10-25T00:15:00Z"), awake_until("2026-10-25T01:45:00Z"));
}

#[test]
fn hours_mean_the_same_however_they_are_typed() {
    let spellings = [
        "mon-fri 8:00-12:00,13:00-19:00 europe/berlin",
        "MONDAY – FRIDAY 08.00 – 12.00, 13.00 – 19.00 Europe/Berlin",
        "Mo-Fr 8-12 Europe/Berlin\r\n\r\nMo-Fr 13-19\r\n",
        "Mon,Tue, Wed-Fri 08:00-12:00; Mon-Fri 13:00-19:00 Europe/Berlin",
        "Mon-Fri 08:00-12:00 Europe/Berlin, Mon-Fri 13:00-19:00 Europe/Berlin",
    ];
    for hours in spellings {
        assert_eq!(period(hours, "2026-01-02T11:30:00Z"), asleep_until("2026-01-02T12:00:00Z"));
        assert_eq!(period(hours, "2026-01-02T18:00:00Z"), asleep_until("2026-01-05T07:00:00Z"));
    }
}

#[test]
fn every_pair_of_a_rule_must_match_and_the_first_rule_wins() {
    let rules = "path=/status/* method=head status=204\nagent=\"Uptime Robot*\"; path=/status/db";
    let of = |request| screen(rules, "10.0.0.1", Some(request));
    assert_eq!(of(["HEAD", "/status/db", "curl"]), Screening::Ignored(204));
    assert_eq!(of(["GET", "/status/db", "curl"]), Screening::Ignored(200));
    assert_eq!(of(["GET", "/status/web", "curl"]), Screening::Ordinary);
    assert_eq!(of(["GET", "/", "uptime robot/2.0"]), Screening::Ignored(200));
}

#[test]
fn only_a_source_range_applies_to_a_tcp_connection() {
    let rules = "from=10.1.0.0/16\nfrom=10.2.0.1 path=*\nFrom = fd00::7";
    assert_eq!(screen(rules, "::ffff:10.1.2.3", None), Screening::Ignored(200));
    assert_eq!(screen(rules, "fd00::7", None), Screening::Ignored(200));
    assert_eq!(screen(rules, "10.2.0.1", None), Screening::Ordinary);
}

#[test]
fn a_rule_adds_to_the_well_known_probes_unless_they_are_turned_off() {
    let probe = Some(["GET", "/metrics", "Prometheus/3.1.0"]);
    assert_eq!(screen("path=/healthz", "10.0.0.1", probe), Screening::Ignored(200));
    assert_eq!(screen("no-probes", "10.0.0.1", probe), Screening::Ordinary);
}

#[test]
fn an_object_overrides_its_namespace_key_by_key() {
    let pairs = [("ebb/group", "app"), ("ebb/idle", "5m"), ("ebb/awake", "always")];
    let defaults = read(Kind::Namespace, &pairs);
    let own = read(Kind::Service, &[("ebb/group", ""), ("ebb/awake", "")]);
    let settings = Settings { of_workload: None, own: Some(&own), defaults: Some(&defaults) };
    assert_eq!(settings.idle().unwrap().as_secs(), 300);
    assert_eq!((settings.group(), settings.mistakes().count()), (None, 0));
    assert_eq!(Settings { own: None, ..settings }.mistakes().count(), 1);
}

#[test]
fn each_mistake_is_named() {
    let cases = [
        ("ebb/awake", "Mon-Fri 08:00-19:00", "need a time zone"),
        ("ebb/awake", "Mon-Fri 08:00-19:00 Europe/Berlim", "\"Europe/Berlim\" is not a day"),
        ("ebb/awake", "Mon-Fri 8am-7pm UTC", "\"8am-7pm\" is not a span"),
        ("ebb/awake", "Mon 08:00-25:00 UTC", "\"08:00-25:00\" is not a span"),
        ("ebb/awake", "Mon 08:00-08:00 UTC", "two different times"),
        ("ebb/awake", "Sat-Sun", "its days need times"),
        ("ebb/awake", "08:00-19:00 Mon-Fri UTC", "its days need times"),
        ("ebb/ignore", "/healthz", "\"/healthz\" is not a pair"),
        ("ebb/ignore", "path=healthz", "a path without a query"),
        ("ebb/ignore", "path=/a, path=/b", "has path twice"),
        ("ebb/ignore", "agent=\"Uptime", "a quote is not closed"),
        ("ebb/ignore", "from=10.0.0.0/33", "a range such as"),
        ("ebb/ignore", "status=204", "a rule needs a path"),
        ("ebb/ignore", "path=/ status=101", "from 200 to 599"),
        ("ebb/ignore", "host=a", "\"host\" is not path, method"),
        ("ebb/needs", "pod/db", "such as db or service/api"),
        ("ebb/idle", "15", "such as 90s or 15m"),
        ("ebb/ignored", "path=/", "did you mean the annotation ebb/ignore?"),
        ("ebb/Waiting_Page", "true", "did you mean the annotation ebb/waiting-page?"),
        ("ebb/idle-timeout", "5m", "did you mean the annotation ebb/idle?"),
        ("ebb/sleep", "true", "it must be one of the labels"),
    ];
    for (key, value, expected) in cases {
        let message = mistake(key, value);
        assert!(message.contains(expected), "{key}={value}: {message}");
    }
}
