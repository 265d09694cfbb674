//! Pods that do not start, and updates that fail.

crate::scenarios! { "starts":
    a_bad_image_falls_back_to_the_last_revision_that_served,
    a_busy_registry_fails_no_request,
    a_failed_update_is_remembered_through_a_restart,
    a_failed_update_serves_once_its_image_is_pushed,
    a_fallback_that_fails_too_is_named_at_once,
    a_function_that_is_called_while_the_lists_load_is_read_directly,
    a_missing_secret_replaces_a_missing_volume_in_the_condition,
    a_passing_refusal_costs_an_update_no_fallback,
    a_wrong_port_falls_back_to_the_last_revision_that_served,
    each_cause_is_named_within_seconds,
}
