//! Namespaces that join and leave while ebb runs.

crate::scenarios! { "namespaces":
    a_claim_that_is_seen_before_its_tenant_gives_no_service_back,
    a_failed_list_of_tenants_gives_no_service_back,
    a_lease_releases_nothing_in_a_namespace_that_has_left,
    a_namespace_that_leaves_while_ebb_is_down_is_given_back,
    a_namespace_that_loses_its_claim_early_is_watched_until_its_ports_have_closed,
    a_request_that_waits_for_a_pod_outlasts_the_claim_on_its_namespace,
    a_tenant_is_served_from_its_arrival_and_keeps_everything_when_it_goes,
    rights_that_never_come_are_reported_after_a_minute,
}
