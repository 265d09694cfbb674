//! Leases that hold any object, and the store in the cluster's API.

use ebb_sim::Scenario;

crate::scenarios! { "holdings":
    a_call_that_was_never_acknowledged_may_still_shorten_the_keeping,
    a_deletion_waits_for_a_broken_watch_to_catch_up,
    a_dormant_store_says_that_an_outage_is_over,
    a_finalizer_and_a_forbidden_kind_hold_up_no_other_lease,
    a_late_write_of_a_dead_leader_does_not_land_after_the_table_is_claimed,
    a_lease_that_is_created_again_while_its_function_is_kept_saves_it,
    a_namespace_goes_with_its_lease_and_what_must_stay_stays,
    a_new_leader_loads_a_dormant_store_for_an_object_that_it_saw_as_a_follower,
    a_store_that_another_ebb_has_woken_is_not_left_dormant,
    a_store_that_is_full_of_ends_has_room_again_after_an_hour,
    a_write_for_another_lease_does_not_prolong_a_dead_clients,
    an_object_that_is_labelled_just_before_its_lease_is_created_again_stays,
    an_outage_of_the_api_server_longer_than_the_term_costs_no_lease,
    each_object_that_is_labelled_after_the_end_gets_its_own_minute,
    requests_to_a_function_renew_its_lease,
    short_leases_do_not_use_up_a_small_api_budget,
    visits_renew_a_lease_and_after_its_end_the_workload_sleeps_and_then_goes,
}

/// What a scenario expects may depend on the timing of etcd, so only the promises are checked.
#[test]
fn the_scenarios_of_leases_keep_every_promise_on_the_store_in_kubernetes_too() {
    let folder =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios/leases")).unwrap();
    let files = folder
        .map(|entry| entry.unwrap().path())
        .filter(|it| it.extension().is_some_and(|it| it == "yaml"));
    let mut played = 0;
    for written in files
        .map(|file| Scenario::read(file).unwrap().to_string())
        .filter(|it| !it.contains("restoreEtcd"))
    {
        let steps = written.split("\nexpect:").next().unwrap();
        let moved = steps.replace("  leases: true\n", "  leases: true\n  leaseStore: kubernetes\n");
        assert_ne!(moved, steps);
        moved.parse::<Scenario>().unwrap().run().unwrap();
        played += 1;
    }
    assert!(played >= 15, "{played}");
}
