//! Dawn, Chrome's WebGPU, in a child process.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use libtest_mimic::Failed;
use serde_json::{Value, json};

/// The bytes that a kernel leaves, or why it is refused.
pub type Answer = Result<Vec<u8>, String>;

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

    /// Fails unless each module of what `Plan::emit` gives is valid.
    pub fn check_emitted(&mut self, text: &str) -> Result<(), Failed> {
        for module in text.split(", a module of its own\n").skip(1) {
            self.check(module)?.map_err(|error| format!("Tint refuses a kernel: {error}"))?;
        }
        Ok(())
    }

    pub fn run(&mut self, code: &str, input: &[u8], out: &[u8]) -> Result<Answer, Failed> {
        self.ask(&json!({ "code": code, "buffers": { "input": input, "out": out } }))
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
