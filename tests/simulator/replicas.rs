//! Several replicas.

crate::scenarios! { "replicas":
    a_call_gets_no_second_time_out_from_a_new_leader,
    a_dead_leader_is_replaced_within_twenty_seconds,
    a_former_leader_wakes_nothing_for_an_old_request,
    a_frozen_leader_does_no_harm_when_it_resumes,
    a_new_leader_with_an_old_function_undoes_no_update,
    a_refused_request_on_a_follower_counts_as_use,
    a_request_on_a_follower_keeps_a_function_awake,
    a_router_is_served_through_an_outage_with_no_leader,
    a_stopping_leader_hands_over_at_once,
    a_successor_notices_a_restored_etcd,
    an_overload_of_a_follower_costs_no_lease,
    a_replica_that_is_cut_off_holds_no_request,
}

#[test]
fn a_lease_that_ends_by_a_slow_clock_is_not_late() {
    for seed in 0..4 {
        let yaml = format!(
            "{{version: 1, seed: {seed}, duration: 5m, ebb: {{replicas: 2, leases: true}}, world: {{jitter: true}},
              steps: [{{at: 10s, hold: {{lease: a, term: 200s, for: 1s}}}}]}}"
        );
        let story = yaml.parse::<ebb_sim::Scenario>().unwrap().run().unwrap().to_string();
        assert!(story.contains("ebb stores the end of lease a"), "{story}");
    }
}

#[test]
fn a_request_at_the_very_start_is_served_by_either_replica() {
    let yaml = "{version: 1, duration: 10s, ebb: {replicas: 2}, steps: [{gateway: web}, {follower: {gateway: web}}],
        manifests: [{kind: Function, metadata: {name: web, annotations: {ebb/expose: 'true'}}, spec: {
          InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}},
          podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}}}]}";
    let run = yaml.parse::<ebb_sim::Scenario>().unwrap().run().unwrap();
    assert_eq!((run.summary().requests(), run.summary().failed_requests()), (2, 0));
}
