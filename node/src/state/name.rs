//! Names as the keys of an index. They sort as their bytes do, but compare without a call to `memcmp`.

use std::borrow::Borrow;
use std::cmp::Ordering;

use ref_cast::RefCast;
use smallvec::SmallVec;

#[derive(PartialEq, Eq, RefCast)]
#[repr(transparent)]
pub struct Name([u8]);

impl Name {
    #[inline]
    pub fn of(bytes: &[u8]) -> &Name {
        Name::ref_cast(bytes)
    }
}

impl Ord for Name {
    #[inline]
    fn cmp(&self, other: &Name) -> Ordering {
        let (mut ours, mut theirs) = (&self.0, &other.0);
        while let Some(((our_word, our_rest), (their_word, their_rest))) =
            ours.split_first_chunk().zip(theirs.split_first_chunk())
        {
            if our_word != their_word {
                return u64::from_be_bytes(*our_word).cmp(&u64::from_be_bytes(*their_word));
            }
            (ours, theirs) = (our_rest, their_rest);
        }
        ours.iter().cmp(theirs)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Name) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnedName(SmallVec<[u8; 24]>);

impl OwnedName {
    pub fn of(bytes: &[u8]) -> OwnedName {
        OwnedName(SmallVec::from_slice(bytes))
    }
}

impl Borrow<Name> for OwnedName {
    #[inline]
    fn borrow(&self) -> &Name {
        Name::of(&self.0)
    }
}
