//! Several replicas.

crate::scenarios! { "replicas":
    a_dead_leader_is_replaced_within_twenty_seconds,
    a_frozen_leader_does_no_harm_when_it_resumes,
    a_request_on_a_follower_keeps_a_function_awake,
    a_router_is_served_through_an_outage_with_no_leader,
    a_stopping_leader_hands_over_at_once,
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
