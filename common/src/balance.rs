//! Where a new server should go.

use std::cmp::Reverse;

use crate::position::{Range, ServerId};

/// The ID at which a new server best evens the load, given the IDs that are `taken`, in rising order, and the
/// `names` in each position. `None` if no ID is free.
///
/// Cutting an arc into a and b lowers the sum of the arcs' squares by 2ab, so the largest product wins: of
/// names first, and of positions where that leaves a choice.
pub fn suggest_id(taken: &[ServerId], names: &[u64]) -> Option<ServerId> {
    let arcs = taken.iter().zip(taken.iter().cycle().skip(1)).map(|(&after, &last)| Range { after, last });
    let cuts = arcs.flat_map(|arc| {
        let (all, mut before) = (arc.positions().map(|position| names[position.index()]).sum::<u64>(), 0);
        arc.positions().zip(1..arc.size()).map(move |(id, size)| {
            before += names[id.index()];
            (u128::from(before) * u128::from(all - before), size * (arc.size() - size), Reverse(id))
        })
    });
    cuts.max().map(|(_, _, Reverse(id))| id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::position::{POSITIONS, Position};

    fn suggested(taken: &[u16], names: impl Fn(usize) -> u64) -> Option<u16> {
        let taken: Vec<_> = taken.iter().map(|&id| id.try_into().unwrap()).collect();
        suggest_id(&taken, &(0..POSITIONS).map(names).collect::<Vec<_>>()).map(u16::from)
    }

    #[test]
    fn without_names_the_widest_arc_is_halved() {
        assert_eq!(suggested(&[0], |_| 0), Some(512));
        assert_eq!(suggested(&[0, 300, 600], |_| 0), Some(812));
        assert_eq!(suggested(&Position::all().map(u16::from).collect::<Vec<_>>(), |_| 1), None);
    }

    #[test]
    fn the_fullest_arc_that_can_be_cut_is_halved() {
        let crowded = |position| u64::from((11..=30).contains(&position));
        assert_eq!(suggested(&[0, 300], crowded), Some(20));
        assert_eq!(suggested(&[0, 300], |position| if position == 700 { 1000 } else { crowded(position) }), Some(20));
    }
}
