//! Deployments and StatefulSets behind labelled Services, and Functions that have a Service of their name.

crate::scenarios! { "services":
    a_crash_on_the_way_out_strands_nothing,
    a_function_is_woken_by_its_own_name,
    a_gitops_controller_is_named_and_not_fought,
    a_namespace_that_cannot_be_read_holds_up_the_others_for_five_minutes,
    a_renamed_port_frees_the_last_of_ebbs_ports_for_itself,
    a_restart_of_each_replica_loses_no_connection,
    a_silent_connection_is_closed_only_if_the_service_allows_it,
    a_stateful_set_sleeps_and_wakes_at_its_earlier_count,
    a_zero_that_someone_else_wrote_stays,
    an_unlabelled_sibling_keeps_a_service_from_being_managed,
}
