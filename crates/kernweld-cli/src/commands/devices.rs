//! `kernweld devices`

use kernweld::{Availability, Device};
use serde_json::json;

use super::{Answer, device_json, open};
use crate::arguments::Placement;
use crate::failure::Result;
use crate::terminal::{field, report};

pub fn devices(placement: &Placement) -> Result<Answer> {
    let survey = Device::survey();
    // The list matters most when the device that is asked for is missing.
    let chosen = open(placement).inspect_err(|error| report("warning", error)).ok();
    let chosen = chosen.as_ref().map(Device::info);

    let mut text = String::new();
    for Availability { backend, devices, reason, cure, .. } in &survey {
        for device in devices {
            let label = if devices.len() > 1 { format!("{backend}:{}", device.index) } else { backend.to_string() };
            let software = if device.software { " (in software)" } else { "" };
            let is_chosen = chosen.is_some_and(|chosen| (chosen.backend, chosen.index) == (*backend, device.index));
            let mark = if is_chosen { format!("  <- {}", placement.device) } else { String::new() };
            text += &field(&label, &format!("{}{software}{mark}", device.name));
            text.extend(device.obstacle.iter().map(|obstacle| field("", &format!("note: {obstacle}"))));
        }
        text.extend(reason.iter().map(|reason| field(&backend.to_string(), &format!("not available: {reason}"))));
        text.extend(cure.iter().map(|cure| field("", &format!("cure: {cure}"))));
    }
    let device = chosen.map(|device| device_json(device, placement));
    Ok(Answer { is_fault: false, text, json: json!({ "device": device, "backends": survey }) })
}
