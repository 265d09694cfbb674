//! A scenario's `expect`.

use std::path::{Path, PathBuf};

use ebb_sim::Scenario;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The function sleeps at 2:02, and a request wakes it at 3:00.
fn expecting(expectation: &str) -> Result<Scenario, String> {
    let yaml = format!(
        "version: 1\nduration: 4m\nfiles: ['{ROOT}/scenarios/hello.yaml']\nsteps: [{{at: 3m, request: hello}}]\nexpect:\n  - {expectation}\n"
    );
    yaml.parse().map_err(|error: ebb_sim::ScenarioError| error.to_string())
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).expect("it is a folder");
    all.map(|entry| entry.expect("it can be read").path()).collect()
}

#[test]
fn an_expectation_that_is_not_met_fails_the_run_and_says_what_happened() {
    for (expectation, seen) in [
        ("{event: rollout}", "there was no rollout"),
        ("{event: scaleDown, until: 2m}", "there was no scaleDown until 2m"),
        ("{event: scaleDown, from: 2m 3s}", "there was no scaleDown from 2m 3s"),
        ("{event: scaleUp, of: hello, with: 2}", "there was no scaleUp of hello with 2"),
        ("{event: served, times: 0}", "the count of served is 1, not 0"),
        ("{event: create, times: 2}", "the count of create is 3, not 2"),
    ] {
        let broken = expecting(expectation).unwrap().run().unwrap_err();
        assert_eq!(broken.to_string(), format!("An expectation is broken at 4:00.00: {seen}"));
    }
}

#[test]
fn an_expectation_of_what_could_never_happen_is_refused_with_its_line() {
    for (expectation, cause) in [
        ("{event: sleep}", "unknown variant `sleep`"),
        ("{event: served, of: helo}", "no manifest defines the Function `helo`"),
        ("{event: leaseEnd, of: hello}", "no step names the lease `hello`"),
        ("{event: leader, of: hello}", "`leader` takes no `of`"),
        ("{event: served, with: 1}", "`served` takes no `with`"),
        ("{event: failed, with: Timeout}", "`with` is a reason"),
        ("{event: delete, with: HPA}", "`with` is a kind"),
        ("{event: served, from: 5m}", "within 4m"),
        ("{event: served, from: 2m, until: 1m}", "in order"),
    ] {
        let error = expecting(expectation).unwrap_err();
        assert!(error.starts_with("scenario:6: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn expectations_read_back_as_they_were_written_and_go_with_another_idle_time() {
    let scenario = expecting("{event: scaleDown, of: default/hello, with: 0, from: 2m, times: 1}");
    let scenario = scenario.unwrap();
    scenario.run().unwrap();
    assert_eq!(scenario.to_string().parse::<Scenario>().unwrap(), scenario);
    assert_eq!(scenario.with_idle_timeout(600).run().unwrap().summary().cold_starts(), 0);
}

#[test]
fn every_scenario_in_the_repository_says_what_it_expects() {
    let mut folders = entries(&Path::new(ROOT).join("scenarios"));
    folders.retain(|it| it.is_dir());
    folders.push(Path::new(ROOT).join("../deploy/examples/scenarios"));
    let mut files: Vec<_> = folders.iter().flat_map(|folder| entries(folder)).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "yaml"));
    assert!(files.len() > 100);
    files.retain(|file| !Scenario::read(file).unwrap().to_string().contains("\nexpect:"));
    assert_eq!(files, [] as [PathBuf; 0]);
}
