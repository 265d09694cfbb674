use ebb_sim::{Scenario, explore};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/examples/scenarios");

#[test]
fn random_worlds_keep_every_promise_and_reach_every_fault_and_rare_path() {
    let exploration = explore(0..800, |_| {});
    if let Some(failure) = exploration.failure {
        panic!("seed {}: {:?}\n{}", failure.seed, failure.broken, failure.scenario);
    }
    assert_eq!(exploration.coverage.unreached(), [""; 0], "\n{}", exploration.coverage);
}

#[test]
fn a_random_world_reads_back_as_it_was_written() {
    for scenario in (0..100).map(Scenario::from_seed) {
        assert_eq!(scenario.to_string().parse::<Scenario>().unwrap(), scenario);
    }
}

#[test]
fn a_longer_idle_time_trades_pod_hours_for_cold_starts_on_the_same_traffic() {
    let week = Scenario::read(format!("{EXAMPLES}/week.yaml")).unwrap();
    week.run().unwrap();
    let [short, long] =
        [60, 1800].map(|seconds| week.clone().with_idle_timeout(seconds).run().unwrap());
    let (short, long) = (short.summary(), long.summary());
    assert_eq!((short.requests(), short.failed_requests()), (long.requests(), 0));
    // Of about 1,008 gaps with a mean of 10 minutes, e^-3 (5%) are longer than 30 minutes.
    assert!(
        (900..1100).contains(&long.requests()) && (30..75).contains(&long.cold_starts()),
        "{long}"
    );
    assert!(short.cold_starts() > 800 && short.pod_hours() < long.pod_hours() / 4.0, "{short}");
}

#[test]
fn the_tour_tells_this_story() {
    insta::assert_snapshot!(
        Scenario::read(format!("{EXAMPLES}/tour.yaml")).unwrap().run().unwrap()
    );
}

#[test]
fn the_picture_in_the_docs_is_that_of_its_scenario() {
    let picture =
        Scenario::read(format!("{EXAMPLES}/bad-afternoon.yaml")).unwrap().run().unwrap().picture();
    assert!(
        picture == include_str!("../../docs/bad-afternoon.svg"),
        "draw it again with `ebb-sim run --timeline`"
    );
}

#[test]
fn two_random_steps_are_independent() {
    let cold_starts = |streams: usize| {
        let steps = "  - {every: 1h, random: true, request: hello}\n".repeat(streams);
        let yaml = format!(
            "version: 1\nduration: 7d\nfiles: ['{EXAMPLES}/../hello.yaml']\nsteps:\n{steps}"
        );
        yaml.parse::<Scenario>().unwrap().run().unwrap().summary().cold_starts()
    };
    assert!(cold_starts(2) > cold_starts(1) * 3 / 2);
}
