//! Workloads that are scaled on their requests.

crate::scenarios! { "concurrency":
    a_burst_on_two_replicas_wakes_all_its_pods_in_one_write,
    a_deployment_wakes_with_its_minimum_and_never_shrinks_below_that,
    a_followers_older_requests_get_the_first_slots_after_a_wake,
    a_new_process_keeps_the_pods_that_it_finds_for_a_whole_delay,
    a_scale_down_waits_for_the_long_request_of_the_pod_that_goes,
    a_workload_that_an_hpa_scales_is_left_to_it_and_that_is_said,
    connections_past_the_limit_go_in_order_whatever_their_ports,
    requests_past_the_limit_wait_and_one_that_waits_too_long_is_told_why,
}
