//! The simulator as its users see it. These need no server.

mod auto;
mod concurrency;
mod defects;
mod environments;
mod expectations;
mod exploration;
mod gateway;
mod holdings;
mod jobs;
mod leases;
mod namespaces;
mod pats;
mod probes;
mod promises;
mod reading;
mod replicas;
mod services;
mod starts;

/// Makes a test of each name. It runs the scenario of that name, which checks every promise and
/// what the scenario expects, and compares the time line with the snapshot beside it.
macro_rules! scenarios {
    ($folder:literal: $($name:ident,)*) => {$(
        #[test]
        fn $name() {
            let name = stringify!($name).replace('_', "-");
            let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios/", $folder);
            let run = ebb_sim::Scenario::read(format!("{folder}/{name}.yaml")).unwrap().run().unwrap();
            insta::with_settings!({snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true}, {
                insta::assert_snapshot!(name, run.timeline());
            });
        }
    )*};
}
use scenarios;
