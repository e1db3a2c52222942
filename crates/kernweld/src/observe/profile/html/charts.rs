//! The page's charts, as SVG.

use std::ops::Range;

use kernweld_compiler::graph::Role;
use maud::{Markup, html};

use super::colour;
use crate::units::{bytes_text, ratio, time_text};
use crate::{KernelProfile, Plan, Profile};

const MAX_EVENTS: usize = 2000;
/// The frame of the two square charts, within a picture of 560 by 320.
const ACROSS: Range<f64> = 62.0..545.0;
const UP: Range<f64> = 280.0..12.0;

/// The point so far along a range, to a tenth of a pixel.
fn along(range: &Range<f64>, share: f64) -> f64 {
    (10.0 * (range.start + share.clamp(0.0, 1.0) * (range.end - range.start))).round() / 10.0
}

/// The grid and its labels. Each tick is a share of its axis, and a text.
fn axes(across: Vec<(f64, String)>, up: Vec<(f64, String)>, caption: &str) -> Markup {
    html! {
        @for (share, label) in across {
            @let x = along(&ACROSS, share);
            line.grid x1=(x) x2=(x) y1=(UP.start) y2=(UP.end) {}
            text.middle x=(x) y=(UP.start + 16.0) { (label) }
        }
        @for (share, label) in up {
            @let y = along(&UP, share);
            line.grid x1=(ACROSS.start) x2=(ACROSS.end) y1=(y) y2=(y) {}
            text.end x=(ACROSS.start - 6.0) y=(y + 4.0) { (label) }
        }
        text.middle x=(along(&ACROSS, 0.5)) y="315" { (caption) }
    }
}

pub(super) fn timeline(profile: &Profile) -> Markup {
    let all = &profile.details.timeline;
    let (events, across) = (&all[..all.len().min(MAX_EVENTS)], 0.0..1140.0);
    let end = events.last().map_or(0.0, |last| last.start + last.time);
    let x = |time: f64| along(&across, ratio(time, end).unwrap_or(0.0));
    html! {
        svg viewBox="0 0 1140 58" {
            @for event in events {
                @let (name, width) = (&profile.kernels[event.kernel].name, x(event.time));
                rect x=(x(event.start)) width=(format!("{:.1}", (width - 0.5).max(0.4))) height="36" fill=(colour(event.kernel)) {
                    title { (name) ": " (time_text(event.time)) }
                }
                @if width > 40.0 {
                    text.inverse x=(x(event.start) + 6.0) y="22" { (name.chars().take((width / 7.5) as usize - 1).collect::<String>()) }
                }
            }
            text y="53" { "0" }
            text.middle x="570" y="53" { (time_text(end / 2.0)) }
            text.end x="1140" y="53" { (time_text(end)) }
        }
        @if all.len() > MAX_EVENTS { p.faint { "The first " (MAX_EVENTS) " launches." } }
    }
}

/// A logarithmic axis over whole powers of ten.
struct Decades(i32, i32);

impl Decades {
    fn holding(values: impl Iterator<Item = f64> + Clone) -> Decades {
        let powers = values.map(f64::log10).filter(|power| power.is_finite());
        let low = powers.clone().reduce(f64::min).unwrap_or(0.0).floor() as i32;
        Decades(low, (powers.reduce(f64::max).unwrap_or(0.0).ceil() as i32).max(low + 1))
    }

    fn share(&self, value: f64) -> f64 {
        (value.max(f64::MIN_POSITIVE).log10() - f64::from(self.0)) / f64::from(self.1 - self.0)
    }

    fn ticks(&self) -> Vec<(f64, String)> {
        let label = |power: i32| {
            if power.abs() > 4 {
                format!("1e{power}")
            } else {
                format!("{:.*}", (-power).max(0) as usize, 10_f64.powi(power))
            }
        };
        (self.0..=self.1).map(|power| (self.share(10_f64.powi(power)), label(power))).collect()
    }
}

pub(super) fn roofline(profile: &Profile) -> Markup {
    let (bandwidth, peak) = (profile.ceilings.memory_gbps, profile.ceilings.compute_gflops);
    let point = |(position, kernel): (usize, &KernelProfile)| {
        let intensity = ratio(kernel.float_operations as f64, kernel.bytes as f64).filter(|&intensity| intensity > 0.0);
        Some((position, intensity?, kernel.compute_throughput_gflops?))
    };
    let points: Vec<_> = profile.ranked().into_iter().rev().filter_map(point).collect();
    let ridge = ratio(peak, bandwidth).unwrap_or(1.0);
    let across = Decades::holding(points.iter().map(|point| point.1).chain([ridge / 30.0, ridge * 3.0]));
    let [first, last] = [across.0, across.1].map(|power| 10_f64.powi(power));
    let up = Decades::holding(points.iter().map(|point| point.2).chain([first * bandwidth, 1.5 * peak]));
    let at = |intensity: f64, rate: f64| [along(&ACROSS, across.share(intensity)), along(&UP, up.share(rate))];
    let roof = [at(first, first * bandwidth), at(ridge, peak), at(last, peak)];
    html! {
        svg viewBox="0 0 560 320" {
            (axes(across.ticks(), up.ticks(), "GFLOP/s, against float operations for each byte"))
            polyline.roof points=(roof.map(|[x, y]| format!("{x},{y}")).join(" ")) {}
            @for &(position, intensity, rate) in &points {
                @let (kernel, [x, y]) = (&profile.kernels[position], at(intensity, rate));
                circle cx=(x) cy=(y) r=(format!("{:.1}", 8.0 + kernel.time_percentage.unwrap_or(0.0).sqrt() / 2.0)) fill=(colour(position)) {
                    title { (kernel.name) }
                }
                text.middle.inverse x=(x) y=(y + 4.0) { (position + 1) }
            }
        }
        @if points.iter().any(|&(_, intensity, rate)| rate > intensity * bandwidth) { p.faint { "A launch above the roof finds its bytes in a cache." } }
        @if points.len() < profile.kernels.len() { p.faint { "Launches with no float arithmetic are left out." } }
    }
}

/// The bytes that are in use at each launch of one iteration: a temporary from its first use to its last, and others always.
fn live_bytes(plan: &Plan) -> Vec<u64> {
    let (launches, buffers) = (plan.inner.one_iteration(), &plan.graph.inner.buffers);
    let mut lifetimes = plan.inner.allocations.table(None::<Range<usize>>);
    for (position, launch) in launches.iter().enumerate() {
        launch.bindings.iter().for_each(|&id| lifetimes[id].get_or_insert(position..position).end = position + 1);
    }
    let visible = buffers.iter().filter(|(_, buffer)| buffer.role != Role::Temp);
    visible.filter_map(|(id, _)| plan.inner.homes[id]).for_each(|home| lifetimes[home] = Some(0..launches.len()));
    let mut live = vec![0; launches.len()];
    for (id, lifetime) in lifetimes.iter() {
        live[lifetime.clone().unwrap_or_default()]
            .iter_mut()
            .for_each(|bytes| *bytes += plan.inner.allocations[id].bytes);
    }
    live
}

/// At most six, from zero, a round step apart.
fn round_ticks(end: f64, label: impl Fn(f64) -> String) -> Vec<(f64, String)> {
    let decade = 10_f64.powf((end / 5.0).log10().floor());
    let step =
        [1.0, 2.0, 5.0].map(|digit| digit * decade).into_iter().find(|step| 5.0 * step >= end).unwrap_or(10.0 * decade);
    let values = (0..=5).map(|count| f64::from(count) * step).filter(|&value| value < 0.97 * end);
    values.map(|value| (value / end, label(value))).collect()
}

pub(super) fn memory(profile: &Profile) -> Markup {
    let (plan, report) = (&profile.details.plan, profile.details.plan.report());
    let (before, after) = (report.original_memory_footprint, report.final_memory_footprint);
    let top = 1.15 * before.max(after).max(4) as f64;
    let y = |bytes: u64| along(&UP, bytes as f64 / top);
    let times = profile.kernels.iter().map(|kernel| kernel.average_time_ms.unwrap_or(0.0) * kernel.launches_per_run);
    let ends: Vec<f64> = times.scan(0.0, |end, time| Some(std::mem::replace(end, *end + time) + time)).collect();
    let end = ends.last().copied().unwrap_or(0.0);
    let x = |time: f64| along(&ACROSS, ratio(time, end).unwrap_or(0.0));
    html! {
        svg viewBox="0 0 560 320" {
            (axes(
                round_ticks(end, time_text),
                round_ticks(top, |bytes| bytes_text(bytes.round() as u64)),
                "bytes in use, with the passes of each launch together",
            ))
            @for (position, bytes) in live_bytes(plan).into_iter().enumerate() {
                @let left = x(position.checked_sub(1).map_or(0.0, |previous| ends[previous]));
                rect.soft x=(left) width=(format!("{:.1}", x(ends[position]) - left)) y=(y(bytes))
                    height=(format!("{:.1}", UP.start - y(bytes))) fill=(colour(position)) {
                    title { (profile.kernels[position].name) ": " (bytes_text(bytes)) }
                }
            }
            line.limit x1=(ACROSS.start) x2=(ACROSS.end) y1=(y(before)) y2=(y(before)) {}
            text x=(ACROSS.start + 6.0) y=(y(before) - 6.0) { "declared: " (bytes_text(before)) }
            line.roof x1=(ACROSS.start) x2=(ACROSS.end) y1=(y(after)) y2=(y(after)) {}
            text.end x=(ACROSS.end) y=(y(after) - 6.0) { "allocated: " (bytes_text(after)) }
        }
    }
}

pub(super) fn histogram(position: usize, kernel: &KernelProfile) -> Markup {
    let (Some(least), Some(&Some(most))) = (kernel.min_time_ms, kernel.percentile_timings_ms.get(&99)) else {
        return html! {};
    };
    let (tallest, step) = (kernel.histogram.iter().copied().max().unwrap_or(1), 560 / kernel.histogram.len());
    html! {
        svg viewBox="0 0 560 84" {
            line.grid x2="560" y1="64" y2="64" {}
            @for (bar, count) in kernel.histogram.iter().enumerate().filter(|(_, count)| **count > 0) {
                @let height = (62 * count).div_ceil(tallest);
                rect x=(bar * step) width=(step - 1) y=(64 - height) height=(height) fill=(colour(position)) { title { (count) } }
            }
            text y="80" { (time_text(least)) }
            text.end x="560" y="80" { (time_text(most)) }
        }
    }
}
