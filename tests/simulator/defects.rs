//! The right behaviour where Fission's executor has, or has had, a defect.
//!
//! Those that concern only the form of objects are tested beside the builder, in the core's
//! `functions/objects/tests.rs` and `functions/spec/tests.rs`, and the watches' filters in
//! `core/tests/start.rs`.

crate::scenarios! { "defects":
    a_call_during_a_scale_down_waits_for_a_new_pod,
    a_deletion_at_the_instant_of_sleep_stalls_no_other_function,
    a_deletion_that_the_watch_missed_is_found_on_relisting,
    a_function_deleted_in_a_cold_start_leaves_nothing,
    a_function_deleted_while_it_is_built_leaves_nothing,
    a_function_stays_up_while_a_router_holds_its_address,
    a_function_that_becomes_a_container_is_built_at_once,
    a_long_cold_start_is_one_wake_for_all_its_callers,
    a_minimum_edited_to_zero_keeps_the_hpa_valid,
    a_missing_deployment_is_built_from_the_live_function,
    a_missing_secret_is_reported_and_keeps_the_objects,
    a_new_label_does_not_block_later_rollouts,
    a_port_edit_reaches_the_service,
    a_refused_adoption_is_retried_and_deletes_nothing,
    a_request_that_outlasts_the_idle_time_is_drained,
    a_restart_keeps_every_running_function,
    a_secret_in_another_namespace_is_refused,
    a_secret_rolls_the_pods_at_versions_past_32_bits,
    a_slow_image_fails_the_caller_and_keeps_the_objects,
    a_wake_goes_on_when_its_caller_hangs_up,
    an_adopted_service_selects_the_running_pods,
    an_edit_during_a_cold_start_is_applied,
    each_object_deleted_by_hand_comes_back,
    edits_of_resources_and_of_the_cpu_target_are_applied,
    nothing_is_swept_until_its_namespace_is_listed,
    objects_in_another_namespace_are_not_collected,
    one_bad_function_takes_no_other_down,
    two_routers_share_one_wake,
}
