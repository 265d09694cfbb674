//! Rules, the waiting page, hours and groups.

crate::scenarios! { "environments":
    a_browser_gets_the_waiting_page_and_other_clients_are_held,
    a_cycle_of_needs_is_named_and_keeps_the_group_awake,
    a_member_starts_after_what_it_needs_and_stops_before_it,
    a_monitor_learns_of_a_workload_that_is_awake_and_cannot_start,
    a_polled_group_with_a_pool_sleeps_and_one_visit_wakes_all,
    a_rule_works_on_the_workload_and_a_misspelt_group_is_named,
    a_running_job_holds_its_group_and_a_change_of_leader_wakes_nothing,
    a_worker_that_loses_its_group_is_woken_and_left_alone,
    a_workload_is_deleted_under_a_connection_that_is_not_use,
    ebb_sleep_waits_for_open_requests_and_not_for_the_idle_time,
    hours_follow_the_clock_through_a_jump_and_a_restart,
}
