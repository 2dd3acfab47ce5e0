//! What surrounds every view.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Page;
use crate::text::Plain;

/// Should markup ever get through, it could neither run nor load anything.
pub const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
                          form-action 'self'; base-uri 'none'";

pub fn document(page: &Page, menu: Markup) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (Plain(&page.title)) " · nodesleuth" }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header { div { b.brand { "nodesleuth" } (menu) } }
                main #content tabindex="-1" { (page.body) }
            }
        }
    };
    document.into_string()
}

/// For someone who is logged in, on the route `here`.
pub fn menu(here: &str, query: &str) -> Markup {
    html! {
        nav {
            @for (route, label) in [("/", "Cluster"), ("/loss", "Loss")] {
                a href=(route) aria-current=[(route == here).then_some("page")] { (label) }
            }
        }
        form role="search" action="/search" {
            input type="search" name="q" value=(query) required accesskey="s" autocapitalize="none"
                aria-label="Search" placeholder="Node, switch, job or user";
            button { "Search" }
        }
        form.leave method="post" action="/logout" { button { "Log out" } }
    }
}

pub fn problem(title: &str, advice: &str) -> Page {
    Page { title: title.into(), body: html! { h1 { (title) } p { (Plain(advice)) } } }
}
