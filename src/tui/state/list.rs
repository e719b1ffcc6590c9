//! The rows and selection of a pane.

use std::cell::Cell;
use std::sync::Arc;

use crate::tui::tabs::item::PaneItem;

/// A pane's list. The selection is tracked by item key, so it survives insertions and removals.
#[derive(Default)]
pub struct PaneList {
    pub items: Arc<[PaneItem]>,
    pub selected_index: usize,
    /// `None` until the user moves the selection, which stays on the first row until then.
    pub selected_key: Option<String>,
    pub filter: String,
    pub scroll_offset: Cell<usize>,
}

impl PaneList {
    /// Returns the selected item, or `None` if no item is selectable.
    pub fn selected_item(&self) -> Option<&PaneItem> {
        self.items.get(self.selected_index).filter(|item| item.is_selectable())
    }

    /// Replaces the items, keeping the selected item on the same screen row if it still exists.
    pub fn replace_items(&mut self, items: Arc<[PaneItem]>) {
        let find_index = |key: &String| {
            let is_unmoved = items.get(self.selected_index).is_some_and(|item| item.key == *key);
            is_unmoved
                .then_some(self.selected_index)
                .or_else(|| items.iter().position(|item| item.key == *key))
        };
        let new_index = self.selected_key.as_ref().map(find_index);
        if let Some(Some(index)) = new_index {
            self.scroll_offset
                .set((self.scroll_offset.get() + index).saturating_sub(self.selected_index));
        }

        self.items = items;
        self.move_to_selectable(
            new_index.map_or(0, |index| index.unwrap_or(self.selected_index)),
            true,
        );
    }

    /// Selects the nearest selectable item from `index`, searching forward first if `is_forward`.
    pub fn select_index(&mut self, index: usize, is_forward: bool) {
        self.move_to_selectable(index, is_forward);
        self.selected_key = self.selected_item().map(|item| item.key.clone());
    }

    fn move_to_selectable(&mut self, index: usize, is_forward: bool) {
        let index = index.min(self.items.len().saturating_sub(1));
        let after =
            (index..self.items.len()).find(|&candidate| self.items[candidate].is_selectable());
        let before = (0..self.items.len().min(index + 1))
            .rev()
            .find(|&candidate| self.items[candidate].is_selectable());
        self.selected_index =
            if is_forward { after.or(before) } else { before.or(after) }.unwrap_or(0);
    }
}
