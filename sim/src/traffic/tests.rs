use std::io::Write;

use clap::Parser;
use flate2::write::GzEncoder;
use itertools::Itertools;

use super::*;

const CLEAN: &str = "time,name\n2026-03-21T10:00:00Z,web\n2026-03-21T10:00:30Z,api\n";
/// Each request's time, workload and duration.
const MEANT: &str = "10:00:00 web 0ns, 10:00:30 api 0ns";

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

fn read_files(files: &[(&str, &[u8])], flags: &[&str]) -> Result<Traffic> {
    let folder = tempfile::tempdir()?;
    files.iter().try_for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes))?;
    Traffic::read(
        &[folder.path().into()],
        &Flags::parse_from([&[""], flags].concat()).options,
        &|_| None,
    )
}

fn described(traffic: &Traffic) -> String {
    let describe = |request: Result<Request>| {
        let Request { at, workload, lasting } = request.unwrap();
        let clock = (traffic.start + at).strftime("%H:%M:%S%.f");
        format!("{clock} {} {lasting:?}", traffic.workloads[workload].name)
    };
    Vec::from_iter(traffic.requests(0..SHARDS).map(describe)).join(", ")
}

/// The requests, or else the error from the file's name on.
fn read(text: impl AsRef<[u8]>, flags: &[&str]) -> String {
    match read_files(&[("shop.access.log.1", text.as_ref())], flags) {
        Ok(traffic) => described(&traffic),
        Err(error) => format!("{error:#}").rsplit("shop.access.log.1").next().unwrap().to_owned(),
    }
}

#[test]
fn a_table_means_the_same_however_it_was_saved() {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [gzip.finish().unwrap(), utf16] {
        assert_eq!(read(bytes, &[]), MEANT);
    }
    for text in [
        CLEAN,
        &CLEAN.replace(',', ";").replace('\n', "\r\n"),
        &CLEAN.replace('\n', "\r"),
        &CLEAN.replace(',', "\t").to_uppercase(),
        &format!("\u{feff}Requests in March\nExported:,2026-03-22 08:00\n,\n\n{CLEAN},\n\n"),
        &format!("{}{}", &CLEAN[..35], CLEAN.replace(&CLEAN[10..35], "")),
        "time,name,path\n1774087200,web,/a\"b\n1774087230,api,/c\"d",
        "api,2026-03-21 10:00:30\nweb,2026-03-21 10:00:00",
        "Date;Time;Service;Note\n21.03.2026;10:00;web;\"two\nlines\"\n21.03.2026;10:00:30; api ;",
        "time,count,name\n1774087200,1,web\n1774087210,0,web\n1774087230000,1,\"api\"",
    ] {
        assert_eq!(read(text, &[]), MEANT, "{text}");
    }
}

#[test]
fn a_time_means_the_same_however_it_is_spelt() {
    for time in [
        "2026-03-21 14:05:00",
        "2026-03-21T15:05:00.000+01:00",
        "2026/03/21 14:05 UTC",
        "21/Mar/2026:09:05:00 -0500",
        "3/21/2026 2:05:00 PM",
        "21/03/26 14:05",
        "21 March 2026 14:05",
        "Mar 21, 2026 @ 14:05:00.000",
        "Sat, 21 Mar 2026 14:05:00 GMT",
        "20260321T140500Z",
        "1774101900,0",
        "1774101900000000000",
    ] {
        let traffic = read_files(&[("a.csv", format!("time;name\n{time};web").as_bytes())], &[]);
        assert_eq!(traffic.unwrap().start.to_string(), "2026-03-21T14:05:00Z", "{time}");
    }
}

#[test]
fn what_is_ambiguous_or_unreadable_is_named_with_its_line() {
    for (text, words) in [
        (
            "time,name\n03/04/2026 10:00,web",
            ":2: \"03/04/2026 10:00\" could have the day or the month",
        ),
        ("time,name\n46102.5,web", ":2: \"46102.5\" could be seconds, or a spreadsheet's"),
        ("time,name\n10:00,web", ":2: \"10:00\" has no date"),
        ("time,name\n2026-03-21,web", ":2: \"2026-03-21\" has no time of day"),
        ("time,name\n2026-03-21 10:00 CET,web", ":2: \"2026-03-21 10:00 CET\" does not end like"),
        ("time,name,duration\n0,web,250", ":2: the duration \"250\" has no unit"),
        ("time;name;ms\n0;web;1,250", ":2: \"1,250\" could have thousands or decimals"),
        ("time,target\n0,web", ":1: no column names the workload"),
        ("time,name\n0,web\n\n1,", ":4: it names no workload"),
        ("time,name\n0,web,more", ":2: it has more cells"),
        ("time,name\n0,\"web\n1,web", ":2: a quotation mark is not closed"),
        ("time,name\n0,web\n1774087200,web", ":3: its time is over a year from"),
        ("{\"time\":0}\n{\"time\":", ":2: it is not a whole JSON object"),
        ("time,name\r\n0,web\r\r1,", ":4: it names no workload"),
        ("HashFunction,1.0,n/a,3\nf,1,1,1", ":1: column 3 is named \"n/a\", which is not a minute"),
        ("time,name,count\n0,web,60", ":2: this row stands for 60 requests; say with --interval"),
        ("start,end\n10,5", ":2: it ends before it starts"),
        ("time,name\n0,\"web\n1,a\npi\"", ":2-4: its workload's name"),
        ("2026-03-21 10:00 CET,web", ":1: \"2026-03-21 10:00 CET\" does not end like"),
        ("dear diary", ":1: this is not the beginning of an access log"),
        ("time,name\n", "there is no request to simulate"),
    ] {
        assert!(read(text, &[]).starts_with(words), "{text}: {}", read(text, &[]));
    }
    let first_day = |order| {
        let files = [("a.csv", &b"time\n03/04/2026 10:00"[..])];
        read_files(&files, &["--dates", order]).unwrap().start.strftime("%F").to_string()
    };
    assert_eq!(["day-first", "month-first"].map(first_day), ["2026-04-03", "2026-03-04"]);
}

#[test]
fn each_servers_log_gives_its_time_its_workload_and_its_duration() {
    let combined =
        r#"10.0.0.1 - jo [21/Mar/2026:11:00:02 +0100] "GET /a?b HTTP/1.1" 200 5 "-" "curl/8""#;
    let envoy = r#"[2026-03-21T10:00:00.500Z] "GET / HTTP/2" 200 - 0 5 1500 1499 "10.0.0.1" "a "b"c" "id" "Web.example:443" "10.1.0.2:80""#;
    let istio = envoy.replace("200 - ", r#"200 - via_upstream - "-" "#)
        + " outbound|80||web - a b - default";
    for (line, meant) in [
        (combined, "10:00:02 shop 0ns"),
        (&format!("2026-03-21T10:00:02.1Z {combined} \"-\""), "10:00:02 shop 0ns"),
        (&format!("web.example:80 {combined}"), "10:00:02 web.example 0ns"),
        (
            &format!("{combined} 78 1.500 [default-web-80] [] 10.1.0.2:80 5 1.4 200 id"),
            "10:00:00.5 default-web-80 1.5s",
        ),
        (&format!("2026/03/21 09:00:00 [notice] 1#1: start\n{combined}"), "10:00:02 shop 0ns"),
        (&format!("{{\"ts\":1774087100,\"msg\":\"start\"}}\n{combined}"), "10:00:02 shop 0ns"),
        (&format!("2026-03-21T10:00:02.1Z stdout F {combined}"), "10:00:02 shop 0ns"),
        (&serde_json::json!({"log": envoy, "time": 0}).to_string(), "10:00:00.5 web.example 1.5s"),
        (&istio.replace("Web.example:443", "-"), "10:00:00.5 web 1.5s"),
        (
            r#"{"StartUTC":"2026-03-21T10:00:00Z","RequestHost":"web","Duration":3000000}"#,
            "10:00:00 web 3ms",
        ),
        ("date,start,end,path,status\n2026-03-21,23:59,00:01,/,200", "23:59:00 shop 120s"),
        (envoy, "10:00:00.5 web.example 1.5s"),
        (&istio, "10:00:00.5 web.example 1.5s"),
        (
            r#"{"time_iso8601":"2026-03-21T10:00:02+00:00","host":"web","request_time":"1.500"}"#,
            "10:00:00.5 web 1.5s",
        ),
        (
            r#"{"start_time":"2026-03-21T10:00:00.5Z","authority":"web","upstream_cluster":"c","duration":1500}"#,
            "10:00:00.5 web 1.5s",
        ),
    ] {
        assert_eq!(read(line, &[]), meant, "{line}");
    }
}

#[test]
fn probes_and_unreadable_lines_are_left_out_only_as_asked_and_are_noted() {
    let line = |path, agent| {
        format!(
            "::1 - - [21/Mar/2026:10:00:00 +0000] \"GET {path} HTTP/1.1\" 200 5 \"-\" \"{agent}\"\n"
        )
    };
    let log = [
        line("/", "kube-probe/1.30"),
        line("/health?x", "curl"),
        "token=secret\n".into(),
        line("/", "curl"),
    ]
    .concat();
    assert!(
        read(&log, &[]).starts_with(":3: it has no [time]") && !read(&log, &[]).contains("secret")
    );
    let read = |rules| {
        read_files(&[("a.log", log.as_bytes())], &["--skip-unreadable", "--ignore", rules]).unwrap()
    };
    assert_eq!(
        ["", "no-probes", "path=/health"].map(|it| read(it).workloads[0].requests),
        [2, 3, 1]
    );
    let notes = read("").notes;
    assert!(
        notes[0].contains("a.log:3 is left out")
            && notes[1].ends_with("count for `a`")
            && notes[2].ends_with("left out: 1"),
        "{notes:?}"
    );
}

#[test]
fn the_requests_of_a_row_with_a_count_are_spread_over_its_interval() {
    let traffic = read_files(&[("a.csv", b"time,count\n0,3600")], &["--interval", "1h"]).unwrap();
    let minutes = traffic.requests(0..SHARDS).map(|it| it.unwrap().at.as_secs() / 60);
    assert_eq!((minutes.dedup().count(), traffic.span.as_secs()), (60, 3600));
}

#[test]
fn requests_come_in_order_of_time_from_files_and_batches_in_any_order() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut times = Vec::from_iter((0..5_000).map(|_| random.u64(..30_000)));
    let table = |times: &[u64]| {
        "time,name\n".to_owned()
            + &String::from_iter(times.iter().map(|it| format!("{it},w{}\n", it % 70)))
    };
    let (first, second) = (table(&times[..3_500]), table(&times[3_500..]));
    let traffic =
        read_files(&[("a.csv", first.as_bytes()), ("b.csv", second.as_bytes())], &[]).unwrap();
    times.sort_unstable();
    let read = traffic.requests(0..SHARDS).map(|it| it.unwrap().at.as_secs() + times[0]);
    assert_eq!(Vec::from_iter(read), times);
}

#[test]
fn the_azure_traces_tables_are_joined_and_a_timer_keeps_its_second() {
    let files = [
        ("README.md", "A trace"),
        ("durations.csv", "HashApp,HashFunction,Average\na,queue,7\na,timer,1500"),
        (
            "invocations.csv",
            "HashApp,HashFunction,Trigger,480,481,482,483\na,timer,timer,1,0,1,0\na,queue,queue,0,0,0,0",
        ),
        ("memory.csv", "HashFunction,AverageAllocatedMb\ntimer,2"),
    ];
    let traffic = read_files(&files.map(|(name, text)| (name, text.as_bytes())), &[]).unwrap();
    let requests = Vec::from_iter(traffic.requests(0..SHARDS).map(Result::unwrap));
    assert_eq!(
        (requests[1].at - requests[0].at, requests[0].lasting.as_millis()),
        (Duration::from_secs(120), 1500)
    );
    assert_eq!((traffic.span.as_secs(), traffic.workloads[0].memory_bytes), (240, Some(2 << 20)));
    assert!(traffic.credit.is_some());
}

#[test]
fn a_recording_gives_its_uses_without_what_was_ignored_or_refused_wherever_it_is_cut() {
    let scenario = concat!(
        "{version: 1, duration: 10m, ebb: {services: true}, files: ['",
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/scenarios/web.yaml'], steps: [",
        "{at: 100s, connect: {service: web, lasting: 5s}}, {at: 200s, connect: {service: web, client: {address: 10.9.0.1}}},",
        "{patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/ignore: from=10.9.0.0/16}}}}}]}",
    );
    let mut recordings = Vec::new();
    scenario
        .parse::<crate::Scenario>()
        .unwrap()
        .run_with(Default::default(), Some(&mut recordings))
        .unwrap();
    assert_eq!(read(&recordings[0][..recordings[0].len() - 9], &[]), "00:01:40 default/web 5.001s");
}
