//! Pats, and the right behaviour where openYuanrong's function manager has a defect.

crate::scenarios! { "pats":
    a_caller_hears_the_cause_before_its_own_deadline,
    a_pat_is_created_used_emptied_and_deleted,
    a_pat_of_another_role_is_not_reused,
    a_pat_that_goes_during_the_wait_is_created_again,
    a_pat_that_is_wanted_again_is_not_deleted,
    a_pod_that_never_starts_does_not_keep_a_pat,
    a_request_revives_an_empty_pat,
    an_instance_that_a_watch_missed_keeps_its_pods,
    no_pod_is_handed_out_while_an_idle_update_may_land,
    only_what_instances_now_name_is_in_use,
    pods_that_were_just_handed_out_are_not_idle,
    the_ten_empty_minutes_must_be_unbroken,
}
