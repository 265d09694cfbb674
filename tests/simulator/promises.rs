//! The promises at their edges.

crate::scenarios! { "promises":
    a_dead_processs_late_scale_down_is_undone_at_once,
    a_fault_outlasts_a_sleep_and_a_restart,
    a_half_applied_minimum_starts_no_fight_with_the_hpa,
    a_frozen_ebb_reads_its_taps_before_it_scales_down,
    a_minimum_above_the_hpas_maximum_waits_for_the_hpa,
    a_missing_crd_deletes_nothing,
    a_rollout_that_stands_still_is_reported,
    a_scale_down_in_doubt_is_fenced_before_an_address_is_given,
    a_wall_clock_jump_moves_no_deadline,
    an_address_is_remembered_through_a_change_of_type,
    an_hpa_that_has_lost_its_label_is_found_when_it_scales,
    an_hpa_that_has_lost_its_label_is_known_to_be_gone_once_deleted,
    an_invalid_function_keeps_its_last_bounds,
    an_invalid_function_that_loses_its_hpa_acts_before_a_restart_as_after,
    an_overdue_start_counts_as_use_when_it_ends,
    ebb_and_the_hpa_do_not_fight,
    fissions_finalizer_holds_up_no_deletion,
    nothing_sleeps_during_an_outage,
    repeated_repairs_back_off,
}
