use super::*;

const MINUTE: Duration = Duration::from_secs(60);
const BOUNDS: IdleBounds = IdleBounds { min: seconds(30), max: seconds(3600) };
const AUTO: Terms = Terms { idle: seconds(900), bounds: Some(BOUNDS), observed: None };

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn gaps(all: impl IntoIterator<Item = u64>) -> Gaps {
    let mut gaps = Gaps::default();
    all.into_iter().for_each(|gap| gaps.add(seconds(gap)));
    gaps
}

fn plan(all: impl IntoIterator<Item = u64>) -> Plan {
    Plan::choose(&gaps(all), BOUNDS, seconds(2)).unwrap()
}

fn windows(plan: &Plan) -> Vec<(u64, u64)> {
    plan.windows.iter().map(|it| (it.opens.as_secs(), it.closes.as_secs())).collect()
}

/// A forecast that has seen a use every 15 minutes, the last of them at the time of the `Env`.
fn quarter_hourly() -> (Env, Forecast) {
    let mut env = Env::new(Time::ZERO, 0);
    env.set_wall_clock(1_000_000);
    let mut forecast = Forecast::new(&env, AUTO, None, false);
    forecast.on_start_timed(seconds(2));
    for _ in 0..6 {
        env.now = env.now + MINUTE * 15;
        forecast.advance(env.now, false);
        forecast.on_use(env.now);
    }
    (env, forecast)
}

#[test]
fn a_job_that_comes_every_quarter_of_an_hour_finds_a_pod_that_has_slept_for_fourteen_minutes() {
    let plan = plan([900; 5]);
    assert_eq!((plan.idle, windows(&plan)), (seconds(30), vec![(882, 912)]));
}

#[test]
fn one_gap_is_too_little_history() {
    assert_eq!(Plan::choose(&gaps([900]), BOUNDS, seconds(2)), None);
}

#[test]
fn a_caller_that_comes_every_minute_is_not_worth_a_sleep() {
    let plan = plan([60; 20]);
    assert_eq!((plan.idle, windows(&plan)), (seconds(30), vec![(30, 63)]));
}

#[test]
fn irregular_gaps_get_an_idle_time_that_outlasts_them_unless_they_are_very_long() {
    let (short, long) = (plan([70, 400, 130, 250, 40, 600]), plan([9_000, 20_000, 14_000]));
    assert!(short.idle > seconds(600) && short.windows.is_empty(), "{short:?}");
    assert!(long.idle == BOUNDS.min && long.windows.is_empty(), "{long:?}");
}

#[test]
fn a_daily_burst_gets_an_idle_time_for_its_pauses_and_a_window_for_the_next_day() {
    let days = [[50, 200, 86_000], [90, 140, 86_020], [240, 35, 85_990]];
    let plan = plan(days.concat());
    assert!((seconds(240)..seconds(3_601)).contains(&plan.idle), "{plan:?}");
    assert_eq!(windows(&plan), [(85_105, 86_898)]);
}

#[test]
fn a_new_period_is_learnt_and_the_old_one_is_forgotten() {
    assert_eq!(plan([900; 30].into_iter().chain([1_800; 3])).windows.len(), 2);
    assert_eq!(windows(&plan([900; 30].into_iter().chain([1_800; 120]))), [(1_773, 1_821)]);
}

#[test]
fn any_gaps_give_a_short_history_and_a_plan_within_its_bounds() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut gaps = Gaps::default();
    for _ in 0..5_000 {
        gaps.add(seconds(random.u64(..1 << 21) >> random.u32(..20)));
        let min = seconds(random.u64(1..600));
        let bounds = IdleBounds { min, max: min * random.u32(1..100) };
        let text = History::new(gaps.clone(), Some(2_000_000_000), Some(300)).text();
        assert!(text.len() <= 450 && History::read(&text).is_some(), "{text}");
        let Some(plan) = Plan::choose(&gaps, bounds, seconds(random.u64(..300))) else { continue };
        assert!((bounds.min..=bounds.max).contains(&plan.idle) && plan.windows.len() <= 4);
        assert!(plan.windows.iter().all(|it| it.closes - it.opens <= bounds.max + bounds.min));
    }
}

#[test]
fn the_history_keeps_its_first_format_and_a_damaged_one_is_set_aside() {
    let first = r#"{"gaps":[[900,900,4.71]],"lastUse":1005400,"startSeconds":2,"version":1}"#;
    let (env, forecast) = quarter_hourly();
    assert_eq!(forecast.history(&env), first);
    assert!(History::read(first).is_some());
    for (good, bad) in [(":1}", ":2}"), ("900,900", "900,9"), ("900,900", "1,900"), ("4.71", "-1")]
    {
        assert_eq!(History::read(&first.replace(good, bad)), None, "{bad}");
    }
}

#[test]
fn a_new_process_wakes_at_the_time_that_the_last_one_would_have() {
    let (before, forecast) = quarter_hourly();
    let mut env = Env::new(Time::ZERO, 0);
    env.set_wall_clock(before.wall_time().as_second() + 600);
    let restored = Forecast::new(&env, AUTO, Some(&forecast.history(&before)), false);
    assert_eq!(restored.next_change(env.now), Some(Time::ZERO + seconds(882 - 600)));
}

#[test]
fn a_stored_use_that_lies_in_the_future_causes_no_wake() {
    let (before, forecast) = quarter_hourly();
    let env = Env::new(Time::ZERO, 0);
    let restored = Forecast::new(&env, AUTO, Some(&forecast.history(&before)), false);
    assert_eq!(restored.next_change(env.now), None);
}

#[test]
fn a_workload_that_is_found_awake_gets_a_wider_window_and_its_first_gap_is_not_counted() {
    let (mut env, forecast) = quarter_hourly();
    let stored = forecast.history(&env);
    env.now = env.now + MINUTE * 16;
    let mut restored = Forecast::new(&env, AUTO, Some(&stored), true);
    let ahead = Vec::from_iter(restored.windows().filter(|it| it.end > env.now));
    assert_eq!(ahead, [env.now + seconds(882 - 60)..env.now + seconds(912)]);
    restored.advance(env.now + MINUTE, false);
    restored.on_use(env.now + MINUTE * 14);
    assert_eq!(restored.gaps, History::read(&stored).unwrap().gaps);
}

#[test]
fn a_long_request_is_no_gap() {
    let (env, mut forecast) = quarter_hourly();
    let before = forecast.gaps.clone();
    forecast.advance(env.now + MINUTE, true);
    forecast.on_use(env.now + MINUTE * 2);
    assert_eq!(forecast.gaps, before);
}

#[test]
fn an_observed_workload_is_not_taken_for_idle_while_its_clients_can_pass_ebb_by() {
    let would_be_asleep = |in_path_since, now| {
        let pod = PodRequests::default();
        let observed = Observed { would_be_kept_awake: false, in_path_since, replicas: 1, pod };
        let terms = Terms { idle: MINUTE, bounds: None, observed: Some(observed) };
        let mut forecast = Forecast::new(&Env::new(Time::ZERO, 0), terms, None, true);
        forecast.advance(now, false);
        forecast.report_observation(now).unwrap().would_be_asleep
    };
    let minute = |count| Time::ZERO + MINUTE * count;
    assert!(!would_be_asleep(None, minute(10)));
    assert!(!would_be_asleep(Some(minute(10)), minute(10)));
    assert!(would_be_asleep(Some(minute(10)), minute(11)));
}
