//! Dawn, Chrome's WebGPU, in a child process.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use libtest_mimic::Failed;
use serde_json::{Value, json};

use crate::case::{Answer, Case};

/// Dawn refuses Mesa's software driver. Debian's `chromium` brings this one.
const SWIFTSHADER: &str = "/usr/lib/chromium/vk_swiftshader_icd.json";

pub struct Dawn {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Dawn {
    /// `folder` is where npm has installed `webgpu`.
    pub fn start(folder: &Path) -> Result<Dawn, Failed> {
        let mut child = Command::new("node")
            .args(["--input-type=module", "--eval", include_str!("dawn.mjs")])
            .current_dir(folder)
            .env("VK_DRIVER_FILES", SWIFTSHADER)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or("node has no output")?).lines();
        Ok(Dawn { child, answers })
    }

    /// Compiles without running. A valid module gives no bytes.
    pub fn check(&mut self, code: &str) -> Result<Answer, Failed> {
        self.ask(&json!({ "code": code }))
    }

    pub fn run(&mut self, case: &Case) -> Result<Answer, Failed> {
        self.ask(&json!({ "code": case.source, "buffers": { "input": case.input, "out": case.out } }))
    }

    fn ask(&mut self, request: &Value) -> Result<Answer, Failed> {
        self.child.stdin.as_ref().ok_or("node has no input")?.write_all(format!("{request}\n").as_bytes())?;
        // Dawn prints its warnings among the answers.
        let answer = self.answers.by_ref().map_while(Result::ok).find_map(|line| serde_json::from_str(&line).ok());
        Ok(answer.ok_or_else(|| format!("Dawn ended with no answer to {}", request["code"]))?)
    }
}

impl Drop for Dawn {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
