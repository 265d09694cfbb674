//! The `ebb-sim` binary.

use std::process::Command;

/// Its exit code, and what it printed on both streams.
fn ebb_sim(arguments: &[&str]) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_ebb-sim"))
        .args(arguments)
        .output()
        .expect("it has been built");
    (
        output.status.code(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
    )
}

#[test]
fn one_seed_gives_the_same_bytes_in_two_processes() {
    let folder = tempfile::tempdir().unwrap();
    let [scenario, picture] =
        ["world.yaml", "world.svg"].map(|name| folder.path().join(name).display().to_string());
    for seed in ["1", "2", "3"] {
        let [first, second] = [(); 2].map(|()| {
            std::fs::write(&scenario, ebb_sim(&["generate", seed]).1).unwrap();
            (
                ebb_sim(&["run", &scenario, "--full", "--timeline", &picture]),
                std::fs::read_to_string(&picture).unwrap(),
            )
        });
        assert!(first.0.0 == Some(0) && first.0.1.lines().count() > 20, "{first:?}");
        assert_eq!(first, second);
    }
}

#[test]
fn bad_input_exits_with_2_and_names_the_cause() {
    for (arguments, words) in [
        (&["run", "absent.yaml"][..], "absent.yaml: No such file"),
        (&["replay", "Cargo.toml"], "not a recording"),
        (&["explore", "--seeds", "9..3"], "the range is empty"),
    ] {
        let (code, output) = ebb_sim(arguments);
        assert!(code == Some(2) && output.contains(words), "{arguments:?}: {code:?} {output}");
    }
}
