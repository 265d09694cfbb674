//! openYuanrong's clients, who reach ebb through the frontend's events.

crate::scenarios! { "jobs":
    a_compaction_loses_no_event,
    a_job_is_killed_a_term_after_its_last_event,
    a_keepalive_after_an_end_begins_a_new_lease,
    a_kill_is_retried_across_a_restart,
    a_late_end_does_not_hit_a_newer_lease,
    a_new_lease_waits_for_the_kill_of_the_last,
    a_renewal_in_a_silent_watch_beats_the_expiry,
    a_second_end_kills_again,
    a_stale_event_never_ends_a_lease,
    an_az_prefix_hides_neither_events_nor_the_manager,
    an_event_must_name_the_id_in_its_key,
    an_event_never_shortens_a_lease,
    an_event_that_overwrites_another_survives_its_deletion,
    hanging_kills_hold_up_no_event,
    jobs_are_left_alone_while_the_manager_runs,
    no_job_expires_while_its_events_cannot_be_written,
    other_leases_do_not_hide_the_silence_of_the_frontend,
    the_backlog_is_applied_at_start,
    the_frontends_clock_is_not_trusted,
    the_managers_state_is_imported_once_it_can_be_read,
}
