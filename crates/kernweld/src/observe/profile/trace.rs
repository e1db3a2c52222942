//! A profile's timeline in Chrome's trace event format, which Perfetto opens.

use serde_json::json;

use super::Event;
use crate::Profile;

impl Profile {
    /// The launches of one run, up to 20,000 and laid end to end, as JSON for Perfetto or `chrome://tracing`.
    pub fn trace(&self) -> String {
        let label =
            |kind: &str, name: &str| json!({ "ph": "M", "pid": 1, "tid": 1, "name": kind, "args": { "name": name } });
        let labels = [label("process_name", &self.graph_name), label("thread_name", &self.details.device)];
        // Whole nanoseconds: viewers drop a slice that rounding makes overlap the one before.
        let nanoseconds = |milliseconds: f64| (milliseconds * 1e6).floor();
        let slice = |&Event { kernel, start, time }: &Event| {
            let (kernel, length) =
                (&self.kernels[kernel], (nanoseconds(start + time) - nanoseconds(start) - 1.0).max(0.0));
            let bound = kernel.bottleneck.as_ref().map(|bottleneck| bottleneck.kind);
            json!({
                "ph": "X", "pid": 1, "tid": 1, "cat": "launch", "name": kernel.name,
                "ts": nanoseconds(start) / 1e3, "dur": length / 1e3,
                "args": { "bytes": kernel.bytes, "float_operations": kernel.float_operations, "bottleneck": bound },
            })
        };
        let events: Vec<_> = labels.into_iter().chain(self.details.timeline.iter().map(slice)).collect();
        json!({ "displayTimeUnit": "ns", "traceEvents": events }).to_string()
    }
}
