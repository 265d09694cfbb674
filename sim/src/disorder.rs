//! Tests that give the core the inputs of random worlds out of order, twice, not at all, or damaged,
//! and the decoders damaged bytes.

use std::collections::BTreeSet;
use std::time::Instant;

use ebb_core::api::{Kind, Request, Verb};
use ebb_core::recording::Line;
use ebb_core::{Command, Core, Input};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::Scenario;
use crate::report::Journal;

const INPUTS_MAX: usize = 1500;

/// So many, or as many as fit into `EBB_TEST_FUZZ_SECONDS`.
fn seeds(count: u64) -> impl Iterator<Item = u64> {
    let seconds = std::env::var("EBB_TEST_FUZZ_SECONDS").ok().map(|it| it.parse().unwrap());
    let began = Instant::now();
    (0..).take_while(move |&seed| seconds.map_or(seed < count, |it| began.elapsed().as_secs() < it))
}

/// One for each process of a world.
pub(crate) fn recordings(seed: u64) -> Vec<String> {
    let mut recordings = Vec::new();
    Scenario::from_seed(seed).run_with(Journal::default(), Some(&mut recordings)).unwrap();
    recordings
}

/// Its header, and then its inputs.
fn lines(seed: u64) -> Vec<Value> {
    let recording = recordings(seed).swap_remove(0);
    let lines = recording.lines().filter(|line| !line.starts_with(r#"{"command""#));
    lines.take(INPUTS_MAX).map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Replaces one value somewhere within.
fn damage(value: &mut Value, random: &mut Rng) {
    let within = match value {
        Value::Object(fields) => random.choice(fields.values_mut()),
        Value::Array(items) => random.choice(items.iter_mut()),
        _ => None,
    };
    if let Some(within) = within
        && random.u8(..12) > 0
    {
        return damage(within, random);
    }
    if let Some(Ok(mut inner @ Value::Object(_))) = value.as_str().map(serde_json::from_str) {
        damage(&mut inner, random);
        return *value = inner.to_string().into();
    }
    let odd = json!([
        null,
        true,
        0,
        -1,
        1.5,
        u32::MAX,
        i64::MAX,
        u64::MAX,
        "",
        "0",
        "é/\u{0}..",
        "18446744073709551615",
        "1e999",
        "99999999999999999999.9Ei",
        [],
        [null],
        {}
    ]);
    *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
}

#[test]
fn no_order_or_damage_of_inputs_makes_the_core_panic_or_answer_twice() {
    let mut answers = 0;
    for seed in seeds(20) {
        let lines = lines(seed);
        let mut random = Rng::with_seed(seed);
        for round in 0..8 {
            let Ok(Line::Header { at, config, .. }) = serde_json::from_value(lines[0].clone())
            else {
                panic!("no header")
            };
            let mut core = Core::new(at, config);
            let mut open = BTreeSet::new();
            let mut called = BTreeSet::new();
            println!("seed {seed}, round {round}");
            let mut inputs = lines[1..].to_vec();
            // After many changes the core soon ignores the rest, so half of the rounds have few.
            for _ in 0..random.usize(1..[4, 40][round % 2]) {
                let index = random.usize(..inputs.len());
                let near = (index + random.usize(..20)).min(inputs.len() - 1);
                match random.u8(..6) {
                    0 => inputs.swap(index, near),
                    1 => inputs.insert(near, inputs[index].clone()),
                    2 => inputs[index] = Value::Null,
                    _ => inputs[index]
                        .pointer_mut("/input/1")
                        .into_iter()
                        .for_each(|input| damage(input, &mut random)),
                }
            }
            for line in inputs {
                let Ok(Line::Input(at, input)) = serde_json::from_value(line) else { continue };
                // A runtime gives each call an id of its own.
                if let Input::Call { id, call } = &input {
                    let is_new = called.insert(*id) || matches!(call, ebb_core::Call::Reroute);
                    if !is_new || !open.insert(*id) {
                        continue;
                    }
                }
                core.handle(at, input);
                while let Some(command) = core.poll_command() {
                    if let Command::Answer { call, .. } = command {
                        assert!(open.remove(&call), "{call:?} was answered twice");
                        answers += 1;
                    }
                }
            }
        }
    }
    assert!(answers > 100);
}

#[test]
fn damaged_bytes_from_the_api_server_always_decode_to_one_ending() {
    let object = json!({"metadata": {"name": "a", "resourceVersion": "7", "labels": {"a": "b"}, "finalizers": ["c"]}, "spec": {"containers": [{"ports": []}]},
        "status": {"containerStatuses": [{"state": {"terminated": {"message": "m"}}}]}});
    let refusal = json!({"code": 422, "message": r#"a: Invalid value: "{\"é\": [(": b"#, "details": {"name": "a", "retryAfterSeconds": 1}});
    let bodies = [
        json!({"metadata": {"resourceVersion": "7", "continue": "c"}, "items": [object]}),
        json!({"type": "ADDED", "object": object}),
        object,
        refusal,
    ];
    let mut random = Rng::with_seed(0);
    for _ in seeds(20_000) {
        let mut body = random.choice(&bodies).unwrap().clone();
        damage(&mut body, &mut random);
        let mut bytes = body.to_string().into_bytes();
        if random.bool() {
            let index = random.usize(..bytes.len());
            bytes[index] = random.u8(..);
        }
        let verb = random
            .choice([
                Verb::Release,
                Verb::Get { name: "a".into() },
                Verb::List { limit: 1, page: None },
            ])
            .unwrap();
        let request = Request::new(
            random.choice([Kind::Pod, Kind::Secret, Kind::Function]).unwrap(),
            None,
            verb,
        );
        request.decode_event(&bytes);
        let responses = request.decode(random.choice([200, 200, 422, 500]).unwrap(), &bytes);
        let ending = responses.iter().position(|it| matches!(it, ebb_core::api::Response::Done(_)));
        assert_eq!(ending, Some(responses.len() - 1));
    }
}

/// Moves, drops or replaces a few bytes.
fn garble(text: &str, random: &mut Rng) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(1..4) {
        let [from, to] = [(); 2].map(|()| random.usize(..bytes.len() - 20));
        let piece = match random.u8(..4) {
            0 => vec![random.u8(..)],
            1 => vec![b'9'; random.usize(..30)],
            _ => bytes[from..][..random.usize(..20)].to_vec(),
        };
        bytes.splice(to..to + random.usize(..4), piece);
    }
    bytes
}

#[test]
fn a_garbled_scenario_is_refused_or_reads_back_as_it_is_written() {
    let mut refused = [0; 2];
    for seed in seeds(10) {
        let text = Scenario::from_seed(seed).to_string();
        let mut random = Rng::with_seed(seed);
        for _ in 0..20 {
            let read = String::from_utf8_lossy(&garble(&text, &mut random)).parse::<Scenario>();
            refused[usize::from(read.is_err())] += 1;
            if let Ok(written) = read.map(|scenario| scenario.to_string()) {
                assert_eq!(
                    written.parse::<Scenario>().unwrap().to_string(),
                    written,
                    "seed {seed}"
                );
            }
        }
    }
    assert!(!refused.contains(&0));
}

#[test]
fn a_garbled_recording_never_makes_a_replay_panic() {
    let mut refused = 0;
    for seed in seeds(5) {
        let text = recordings(seed).swap_remove(0);
        let mut random = Rng::with_seed(seed);
        println!("seed {seed}");
        let start = &text[..text.floor_char_boundary(100_000)];
        for _ in 0..20 {
            refused += usize::from(crate::replay(&garble(start, &mut random)[..], |_| {}).is_err());
        }
    }
    assert!(refused > 0);
}
