//! `ebb/idle: auto` and `ebb/mode: observe`.

crate::scenarios! { "auto":
    a_deployment_stores_its_history_with_each_sleep_and_loses_it_when_given_back,
    a_function_that_was_observed_is_left_alone_once_it_cannot_be_decoded,
    a_job_that_comes_every_quarter_of_an_hour_finds_a_warm_pod,
    a_member_that_only_its_group_uses_does_not_keep_the_group_awake,
    a_function_whose_tenant_has_left_stays_awake,
    a_restart_does_not_announce_again_why_an_observed_workload_has_no_pod,
    a_sleep_to_the_minimum_follows_the_learnt_idle_time_and_not_the_scale_down_delay,
    an_observed_workload_is_woken_once_and_never_scaled_again,
    ebb_sleep_calls_off_the_wake_ahead_of_a_use,
    what_was_learnt_outlasts_a_leader_that_dies_asleep_or_awake,
}
