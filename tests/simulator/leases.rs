//! Leases, and the right behaviour where openYuanrong's function manager has a defect.

crate::scenarios! { "leases":
    a_creation_is_acknowledged_only_once_it_is_stored,
    a_function_goes_when_its_client_vanishes,
    a_function_of_an_unknown_lease_is_left_running,
    a_lease_that_names_no_term_gets_five_minutes,
    a_paused_leader_is_fenced_by_its_successor,
    a_release_is_retried_across_a_restart,
    a_renewal_at_the_deadline_holds_or_is_refused,
    a_restored_etcd_releases_nothing_on_an_old_end,
    a_second_creation_renews,
    after_a_silence_each_lease_gets_its_own_term,
    an_emptied_etcd_costs_no_lease,
    an_etcd_outage_longer_than_the_term_costs_no_lease,
    an_id_is_not_taken_again_until_its_functions_are_gone,
    an_overload_costs_no_lease,
    an_unreadable_namespace_blocks_no_lease_id,
    ebb_and_etcd_that_come_back_together_wait_for_a_renewal,
    expiry_is_held_while_no_client_can_reach_ebb,
    restarts_do_not_keep_a_dead_clients_lease_alive,
    slow_clients_do_not_keep_a_dead_quick_one,
}
