//! Lists the objects that were committed, as opposed to only staged or stashed.

use std::collections::HashSet;

use super::object_id::ObjectId;
use super::subprocess::Git;
use crate::error::Result;

impl Git {
    /// Returns the objects that the history of `head` has gained since the commit `base`.
    ///
    /// If `base` is `None` or no longer exists, returns all objects of that history.
    pub fn list_objects_since(
        &self,
        base: Option<&ObjectId>,
        head: &ObjectId,
    ) -> Result<HashSet<ObjectId>> {
        let exclusion = base.map(|base| format!("^{}", base.0));
        let mut arguments =
            vec!["rev-list", "--objects", "--no-object-names", "--ignore-missing", &head.0];
        arguments.extend(exclusion.as_deref());
        arguments.push("--");
        Ok(self.run_for_text(&arguments)?.lines().map(|id| ObjectId(id.to_owned())).collect())
    }
}
