//! Workloads that are scaled on their requests.

crate::scenarios! { "concurrency":
    a_burst_on_two_replicas_wakes_all_its_pods_in_one_write,
    a_new_process_keeps_the_pods_that_it_finds_for_a_whole_delay,
    a_scale_down_waits_for_the_long_request_of_the_pod_that_goes,
    a_workload_that_an_hpa_scales_is_left_to_it_and_that_is_said,
    requests_past_the_limit_wait_and_one_that_waits_too_long_is_told_why,
}
