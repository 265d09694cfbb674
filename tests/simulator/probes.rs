//! The probes that ebb runs ahead of the kubelet.

crate::scenarios! { "probes":
    a_function_that_is_called_by_its_name_is_probed_with_no_gateway,
    a_held_request_goes_on_when_its_pod_passes_the_probe_unless_it_opts_out,
}
