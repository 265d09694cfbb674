//! Several replicas.

crate::scenarios! { "replicas":
    a_dead_leader_is_replaced_within_twenty_seconds,
    a_frozen_leader_does_no_harm_when_it_resumes,
    a_request_on_a_follower_keeps_a_function_awake,
    a_router_is_served_through_an_outage_with_no_leader,
    a_stopping_leader_hands_over_at_once,
}
