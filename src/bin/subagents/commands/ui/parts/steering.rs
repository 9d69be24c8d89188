//! The links that choose what a view shows: the way up, its tabs, its filters and its pages.

use maud::{Markup, html};

use crate::{commands::ui::address::Address, terminal::describe};

pub struct Choice {
    pub words: String,
    pub count: Option<usize>,
    pub address: Address,
    pub is_chosen: bool,
}

/// For a tree's own view. The key u leads to the list of roots.
pub fn way_up_to_roots() -> Markup {
    way(&html! { a href="." data-key="u" { "Roots" } })
}

/// For a view inside a tree. The key u leads to the tree.
pub fn way_up_to_tree(root_name: &str, tree: &Address, beside: &Markup) -> Markup {
    way(&html! {
        a href="." { "Roots" }
        a href=(tree) data-key="u" { (describe::root_name(root_name)) }
        (beside)
    })
}

fn way(links: &Markup) -> Markup {
    html! { nav #way .way aria-label="Where you are" { (links) } }
}

/// The keys 1, 2 and so on choose the tabs.
pub fn tabs(tabs: &[Choice]) -> Markup {
    html! {
        nav #tabs .tabs aria-label="Views" {
            @for (place, tab) in tabs.iter().enumerate() { (link(tab, Some(place + 1))) }
        }
    }
}

pub fn filters(filters: &[Choice]) -> Markup {
    html! { nav #filters .filters aria-label="Filters" { @for filter in filters { (link(filter, None)) } } }
}

fn link(choice: &Choice, key: Option<usize>) -> Markup {
    let current = choice.is_chosen.then_some("page");
    html! {
        a #{ "choice-" (choice.words.replace(' ', "-")) } href=(choice.address) aria-current=[current] data-key=[key] {
            (choice.words)
            @if let Some(count) = choice.count { " " span .count { (count) } }
        }
    }
}

/// One page of a list.
pub struct Page<'a, T> {
    pub items: &'a [T],
    pub number: usize,
    pub count: usize,
}

/// A page past the end is the last page, since a list can shrink while it is read.
pub fn page_of<T>(items: &[T], wanted: usize, items_on_a_page: usize) -> Page<'_, T> {
    let count = items.len().div_ceil(items_on_a_page).max(1);
    let number = wanted.clamp(1, count);
    Page { items: items.chunks(items_on_a_page).nth(number - 1).unwrap_or_default(), number, count }
}

/// Links to the first and the last page, and to those near this one.
pub fn pager(list: &Address, number: usize, count: usize) -> Markup {
    const NEAR: usize = 2;
    let address = |number: usize| list.with(|choices| choices.page = Some(number));
    let mut numbers = vec![1];
    numbers.extend(number.saturating_sub(NEAR).max(1)..=count.min(number + NEAR));
    numbers.push(count);
    numbers.dedup();
    html! {
        @if count > 1 {
            nav #pages .pages aria-label="Pages" {
                span .quiet { "Page " (number) " of " (count) }
                @if number > 1 { a href=(address(number - 1)) data-key="p" { "Previous page" } }
                @for (place, &other) in numbers.iter().enumerate() {
                    @if place > 0 && other > numbers[place - 1] + 1 { span .quiet { "…" } }
                    a href=(address(other)) aria-current=[(other == number).then_some("page")] { (other) }
                }
                @if number < count { a href=(address(number + 1)) data-key="n" { "Next page" } }
            }
        }
    }
}
