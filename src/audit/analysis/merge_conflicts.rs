//! Decides which tests the resolution of a merge conflict lost.
//!
//! Both sides usually add a test at the same line. Comparing the result with the side that lost
//! would take the other side's test for a replacement, so all three versions are needed.

use crate::syntax::outline::TestCase;

/// The tests of one file in the versions that a merge combined, and in its result.
pub struct MergedCases<'a> {
    pub base: &'a [TestCase],
    pub parents: [&'a [TestCase]; 2],
    pub result: &'a [TestCase],
}

impl MergedCases<'_> {
    /// Corrects `before` and `after`, the cases that differ between one resolution and the result.
    pub fn adjust_difference(&self, before: &mut Vec<TestCase>, after: &mut Vec<TestCase>) {
        // One parent's own removal is audited in the commit that made it.
        before.retain(|case| contains(self.result, case) || !self.is_removed_by_parent(case));

        for case in self.parents.iter().copied().flatten().filter(|case| case.is_test()) {
            let is_lost = !contains(self.result, case) && !self.is_removed_by_parent(case);
            if is_lost && !contains(before, case) {
                before.push(case.clone());
            }
        }

        // A parent's test replaces a lost one only if it has the same body, or if both parents
        // renamed one test.
        let is_in_parent = |case: &TestCase| self.parents.iter().any(|cases| contains(cases, case));
        let mut rename_count = self.base.iter().filter(|case| !is_in_parent(case)).count();
        after.retain(|case| {
            let is_duplicate = |lost: &TestCase| {
                !lost.word_hashes.is_empty() && lost.word_hashes == case.word_hashes
            };
            if !is_in_parent(case) || contains(before, case) || before.iter().any(is_duplicate) {
                return true;
            }
            let is_rename = rename_count > 0;
            rename_count = rename_count.saturating_sub(1);
            is_rename
        });
    }

    fn is_removed_by_parent(&self, case: &TestCase) -> bool {
        contains(self.base, case) && self.parents.iter().any(|cases| !contains(cases, case))
    }
}

fn contains(cases: &[TestCase], case: &TestCase) -> bool {
    cases.iter().any(|other| other.name == case.name && other.group == case.group)
}
