//! A generated kernel, and how its results are compared.

use kernweld::{Device, ErrorKind, Graph};
use libtest_mimic::Failed;

use crate::dawn::Answer;

/// One workgroup of `main`, which reads the binding `input` and writes `out`.
#[derive(Default)]
pub struct Case {
    pub source: String,
    pub input: Vec<u8>,
    /// As it is before the kernel runs.
    pub out: Vec<u8>,
    /// If `out` holds floats, how far they may differ, as a share of their size or of 1.
    pub tolerance: Option<f32>,
    /// If `out` holds constants, the expression of each word.
    pub constants: Vec<String>,
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
}

/// The floats that count as equal to a word.
fn around(word: u32, tolerance: f32) -> [f32; 2] {
    let value = f32::from_bits(word);
    let margin = tolerance * value.abs().max(1.0);
    [(value - margin).max(f32::MIN), (value + margin).min(f32::MAX)]
}

impl Case {
    pub fn run(&self, device: &Device) -> Result<Answer, Failed> {
        let (folder, input, out) = (tempfile::tempdir()?, self.input.len(), self.out.len());
        let graph = format!(
            r#"buffers.input = {{ type = "u8", shape = [{input}], role = "input" }}
            buffers.out = {{ type = "u8", shape = [{out}], role = "state" }}
            nodes = [{{ kernel = "k.wgsl:main", groups = [1] }}]"#
        );
        std::fs::write(folder.path().join("k.wgsl"), &self.source)?;
        std::fs::write(folder.path().join("graph.toml"), graph)?;
        let graph = match Graph::load(folder.path().join("graph.toml")) {
            Err(error) if error.kind() == ErrorKind::Input => return Ok(Err(error.to_string())),
            graph => graph?,
        };
        let mut program = device.compile(&graph)?;
        program.write_bytes("input", &self.input)?;
        program.write_bytes("out", &self.out)?;
        program.run()?;
        Ok(Ok(program.read_bytes("out")?))
    }

    /// The source, with assertions that its constants have these values.
    pub fn claiming(&self, out: &[u8]) -> String {
        let claim = |(constant, word): (&String, u32)| match self.tolerance.map(|tolerance| around(word, tolerance)) {
            Some([low, high]) => format!("const_assert {constant} >= {low:e}f && {constant} <= {high:e}f;\n"),
            None => format!("const_assert {constant} == {word}u;\n"),
        };
        self.source.clone() + &self.constants.iter().zip(words(out)).map(claim).collect::<String>()
    }

    /// Describes the first word that differs. WGSL leaves a float open where IEEE arithmetic gives no finite one.
    pub fn difference(&self, ours: &[u8], dawns: &[u8]) -> Option<String> {
        words(ours).zip(words(dawns)).enumerate().find_map(|(at, (ours, dawns))| {
            let Some([low, high]) = self.tolerance.map(|tolerance| around(ours, tolerance)) else {
                return (ours != dawns).then(|| format!("word {at} is {ours:#x}, and {dawns:#x} in Dawn"));
            };
            let [ours, dawns] = [ours, dawns].map(f32::from_bits);
            (ours.is_finite() && !(low..=high).contains(&dawns))
                .then(|| format!("word {at} is {ours}, and {dawns} in Dawn"))
        })
    }
}
