//! The command's text and errors.

use std::process::{Command, Output};

use kernweld::Device;
use safetensors::Dtype;
use serde_json::json;

use crate::devices::{Outcome, cases};
use crate::folder::{Folder, SMALL};
use crate::plain;

const ONCE: &[&str] = &["reference"];

cases![
    it_prints_the_likeliest_text on ONCE,
    bad_arguments_are_errors on ONCE,
    missing_and_damaged_files_are_errors on ONCE,
    other_configurations_are_errors on ONCE,
    wrong_tensors_are_errors on ONCE,
];

fn run(folder: &Folder, model: &str, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
    command.current_dir(&folder.root).args(["--device", "reference", "--model", model]);
    command.args(arguments).output().unwrap()
}

#[track_caller]
fn assert_error(output: Output, text: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains(text), "{output:?} is no error with `{text}`");
}

#[track_caller]
fn assert_refused(folder: &Folder, text: &str) {
    assert_error(run(folder, ".", &["1 2", "-n", "1", "--precision", "f16"]), text);
}

fn it_prints_the_likeliest_text(_: &Device) -> Outcome {
    let (folder, mut tokens) = (Folder::new(SMALL), vec![5, 17, 3]);
    while tokens.len() < SMALL.context {
        tokens.push(plain::ranked(&plain::logits(&folder.tensors, SMALL, &tokens)[tokens.len() - 1])[0]);
    }
    let expected: Vec<String> = tokens.iter().map(u32::to_string).collect();
    for precision in ["f32", "f16"] {
        let arguments = ["5 17 3", "-n", "7", "--temperature", "0", "--precision", precision, "--logits", "logits"];
        let output = run(&folder, ".", &arguments);
        assert!(output.status.success(), "{output:?}");
        assert_eq!(String::from_utf8(output.stdout)?.trim_end(), expected.join(" "));
        assert_eq!(std::fs::read(folder.path("logits"))?.len(), 7 * SMALL.vocabulary * 4);
    }
    Ok(())
}

fn bad_arguments_are_errors(_: &Device) -> Outcome {
    let folder = Folder::new(SMALL);
    for (arguments, text) in [
        (&[""][..], "the prompt is empty"),
        (&["1 2 3", "-n", "8"], "the prompt's 3 tokens and 8 new ones are more than the model's context of 10"),
        (&["1", "-n", "1", "--temperature=-1"], "the temperature is -1"),
        (&["1", "-n", "1", "--temperature=NaN"], "the temperature is NaN"),
        (&["1", "-n", "1", "--logits", "absent/logits"], "cannot write absent/logits"),
    ] {
        assert_error(run(&folder, ".", arguments), text);
    }
    assert_error(run(&folder, "./absent", &["1"]), "`./absent` is not a folder");
    assert_error(run(&folder, "model.safetensors", &["1"]), "`model.safetensors` is not a folder");
    #[cfg(not(feature = "hub"))]
    assert_error(run(&folder, "distilbert/distilgpt2", &["1"]), "build with `--features hub`");
    Ok(())
}

fn missing_and_damaged_files_are_errors(_: &Device) -> Outcome {
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        let folder = Folder::new(SMALL);
        let whole = std::fs::read(folder.path(file))?;
        for damaged in [&[][..], b"This is some other file.", &whole[..20], &whole[..whole.len() - 1]] {
            folder.write(file, damaged);
            assert_refused(&folder, file);
        }
        std::fs::remove_file(folder.path(file))?;
        assert_refused(&folder, file);
    }
    Ok(())
}

fn other_configurations_are_errors(_: &Device) -> Outcome {
    let folder = Folder::new(SMALL);
    for (key, value, text) in [
        ("n_head", json!(0), "a size of 0"),
        ("n_embd", json!(u64::MAX), "a size of"),
        ("n_head", json!(5), "5 heads cannot share evenly"),
        ("n_layer", json!(1 << 24), "it has no tensor `h.2.ln_1.weight`"),
        ("n_embd", json!(3 << 22), "`wte.weight` has the shape [101, 24]"),
        ("n_inner", json!(48), "`h.0.mlp.c_fc.weight` has the shape [24, 96], but config.json makes it [24, 48]"),
        ("layer_norm_epsilon", json!(-1), "`layer_norm_epsilon` is -1"),
        ("model_type", json!("bert"), "its `model_type` differs from GPT-2's"),
    ] {
        let mut config = folder.config.clone();
        config[key] = value;
        folder.write("config.json", config.to_string());
        assert_refused(&folder, text);
    }
    Ok(())
}

fn wrong_tensors_are_errors(_: &Device) -> Outcome {
    let mut folder = Folder::new(SMALL);
    folder.save("", Dtype::I32);
    assert_refused(&folder, "`wte.weight` has the type I32");

    folder.tensors.get_mut("h.1.ln_2.bias").unwrap().1[3] = 1e6;
    folder.save("", Dtype::F32);
    assert_refused(&folder, "`h.1.ln_2.bias` has a number that is not finite as an f16");

    folder.tensors.remove("ln_f.bias");
    folder.save("", Dtype::F32);
    assert_refused(&folder, "it has no tensor `ln_f.bias`");
    Ok(())
}
