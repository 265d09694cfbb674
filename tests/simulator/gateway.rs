//! Requests that come through the gateway.

crate::scenarios! { "gateway":
    a_flooded_function_leaves_room_for_a_lookup,
    a_flooded_function_leaves_room_for_the_others,
    a_pod_that_is_first_seen_after_its_scale_down_gets_no_request,
    a_pod_that_is_ready_before_it_listens_is_tried_again,
    a_pod_that_never_listens_is_named_as_the_cause,
    a_request_at_the_instant_of_a_scale_down_gets_a_new_pod,
    a_request_at_the_very_start_is_served,
    a_request_that_finds_no_room_still_counts_as_use,
    a_request_can_go_through_the_service,
    a_request_hears_a_fault_without_waiting_out_the_time_out,
    a_wrong_token_wakes_nothing,
    an_idle_pod_keeps_its_drain_hook_where_routers_are,
    an_idle_pod_makes_room_for_the_next_at_once,
    an_open_request_keeps_a_function_awake,
    an_unexposed_function_is_not_found,
    the_status_follows_each_sleep_and_wake,
}
