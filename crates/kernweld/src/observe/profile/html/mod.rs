//! A profile as one page. It has no script and loads nothing, and the template escapes all text.

mod charts;
mod diagram;
mod source;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::launch::{self, Functions};
use crate::units::{bytes_text, time_text};
use crate::{KernelProfile, Profile};

/// The most launches that get a section of their own.
const MAX_SECTIONS: usize = 200;
const COLOURS: [&str; 8] = ["#2f6fde", "#e07b1a", "#1f9d6b", "#c8427a", "#8257d6", "#149ab5", "#a8890f", "#d1483b"];

/// Of the launch at this position in the plan, in every picture.
fn colour(kernel: usize) -> &'static str {
    COLOURS[kernel % COLOURS.len()]
}

fn badge(kernel: usize) -> Markup {
    html! { span.badge style={ "background:" (colour(kernel)) } { (kernel + 1) } }
}

impl Profile {
    /// A page that needs no network: the graph before and after, a timeline, a roofline, memory over time, and each
    /// launch's times, advice and source.
    pub fn html(&self) -> String {
        let (details, report) = (&self.details, self.details.plan.report());
        let functions = launch::functions(&details.plan.graph.inner);
        let [before, after] = [report.original_memory_footprint, report.final_memory_footprint].map(bytes_text);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                    link rel="icon" href="data:,";
                    title { (self.graph_name) " - kernweld profile" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { (self.graph_name) small { (details.device) } }
                    dl {
                        @for (label, text) in self.summary() { div { dt { (label) } dd { (text) } } }
                        div { dt { "launches" } dd { (report.original_node_count) " → " (report.final_node_count) } }
                        div { dt { "memory" } dd { (before) " → " (after) } }
                    }
                    section { h2 { "Launches" } (self.table()) }
                    section { h2 { "Timeline of one run" } (charts::timeline(self)) }
                    div.pair {
                        section { h2 { "Roofline" } (charts::roofline(self)) }
                        section { h2 { "Memory over time" } (charts::memory(self)) }
                    }
                    div.pair {
                        @if let Some(plan) = &details.as_written {
                            section { h2 { "As written" } (diagram::of(&plan.inner, false)) }
                        }
                        section { h2 { "As run" } (diagram::of(&details.plan.inner, true)) }
                    }
                    @for (position, kernel) in self.ranked().into_iter().take(MAX_SECTIONS) {
                        (self.section(position, kernel, &functions))
                    }
                    @if !report.optimization_steps.is_empty() {
                        section { details {
                            summary { "The optimizer's decisions" }
                            ul { @for step in &report.optimization_steps { li { (step) } } }
                        } }
                    }
                }
            }
        };
        page.into_string()
    }

    fn table(&self) -> Markup {
        html! {
            div.scroll { table {
                tr { th { "launch" } @for heading in KernelProfile::HEADINGS { th { (heading) } } }
                @for (position, kernel) in self.ranked() {
                    tr {
                        td { a href={ "#launch-" (position) } { (badge(position)) (kernel.name) } }
                        @for cell in kernel.cells() { td { (cell) } }
                    }
                }
            } }
            @if self.kernels.iter().any(|kernel| kernel.counts_are_estimates) { p.faint { "~ marks an estimate." } }
        }
    }

    fn section(&self, position: usize, kernel: &KernelProfile, functions: &Functions<'_>) -> Markup {
        let about = if kernel.counts_are_estimates { "about " } else { "" };
        let times = kernel.percentile_timings_ms.iter().filter_map(|(percent, time)| Some((percent, (*time)?)));
        html! {
            section #{ "launch-" (position) } {
                h2 { (badge(position)) (kernel.name) }
                div.pair {
                    div {
                        @match &kernel.bottleneck {
                            Some(bottleneck) => p { b { "Bound by " (bottleneck.kind) } ": " (bottleneck.details) "." }
                            None => p { "It " (kernel.why_untimed()) "." }
                        }
                        p.faint {
                            (about) (bytes_text(kernel.bytes)) ", " (about) (kernel.float_operations) " float operations"
                            @if let Some(share) = kernel.achieved_occupancy { ", occupancy " (format!("{:.0}%", 100.0 * share)) }
                            @if let Some(registers) = kernel.registers { ", " (registers) " registers" }
                        }
                        ul { @for suggestion in &kernel.optimization_suggestions { li { (suggestion) } } }
                    }
                    div {
                        (charts::histogram(position, kernel))
                        p.faint { (kernel.iterations) " times" @for (percent, time) in times { "; p" (percent) " " (time_text(time)) } }
                    }
                }
                (source::of_launch(&self.details.plan, position, functions))
            }
        }
    }
}
