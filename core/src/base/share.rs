//! Shares a limited number of places among workloads.

/// Whether a workload that has `own` of the `total` places in use may take one more of `capacity`.
///
/// Three quarters go to whoever comes first. In the last quarter a workload gets a place only while
/// it has fewer than half as many as are left. So one that is stuck or flooded always leaves room
/// for the others, and nothing that has been admitted is ever cut off.
pub(crate) fn has_fair_room(own: usize, total: usize, capacity: usize) -> bool {
    let free = capacity.saturating_sub(total);
    free > capacity / 4 || own * 2 < free
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workloads_that_take_all_they_can_leave_room_for_the_next() {
        let mut total = 0;
        let taken = [(); 4].map(|()| {
            let own = (0..).take_while(|&own| has_fair_room(own, total + own, 1000)).count();
            total += own;
            own
        });
        assert_eq!(taken, [750, 84, 56, 37]);
    }

    #[test]
    fn workloads_with_one_place_each_can_fill_them_all() {
        assert!(has_fair_room(0, 999, 1000) && !has_fair_room(0, 1000, 1000));
    }
}
